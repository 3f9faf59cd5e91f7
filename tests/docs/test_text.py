"""What can be checked on every page without running it: links, commands' flags, and the generated references."""

import re
import runpy
import shlex

import click
import pytest
from markdown_it import MarkdownIt

from quotad.cli import main
from tests.docs.blocks import PAGES, ROOT, SHELLS, blocks_in, commands_in

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
# At the start of a line, or after a wrapper such as sudo or kubectl, and up to the shell's next operator.
QUOTAD_COMMAND = re.compile(r"(?:^|[(/]|&& |-- |-T quotad )quotad ([^|&>#)]*)")


def anchors_in(page):
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    titles = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    anchors = {}
    for token in MarkdownIt().enable("table").parse(page.read_text("utf-8")):
        for child in token.children or ():
            link = child.attrs.get("href") or child.attrs.get("src")
            if not link or re.match(r"\w+:", link):
                continue
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if anchor and target.is_file() and target not in anchors:
                anchors[target] = anchors_in(target)
            if not target.exists() or (anchor and anchor not in anchors.get(target, ())):
                yield link


def parse(words):
    """Raises what click would for an unknown command or flag. No value is converted, so no file need exist."""
    command = main
    while command:
        context = click.Context(command)
        _, words, _ = command.make_parser(context).parse_args(words)
        if not (isinstance(command, click.Group) and words):
            return
        _, command, words = command.resolve_command(context, words)


@every_page
def test_links_resolve(page):
    assert list(broken_links(page)) == []


@every_page
def test_commands_and_flags_exist(page):
    blocks = [block for block in blocks_in(page.read_text("utf-8")) if block.language in SHELLS]
    for line, _ in (command for block in blocks for command in commands_in(block)):
        for arguments in QUOTAD_COMMAND.findall(re.sub(r"\$\([^()]*\)", "VALUE", line)):
            parse(shlex.split(arguments))


def test_wrong_links_and_commands_are_found(tmp_path):
    (page := tmp_path / "page.md").write_text("# A title\n\n[1](#a-title) [2](#other) [3](page.md#a-title) [4](no.md)")
    assert list(broken_links(page)) == ["#other", "no.md"]
    for wrong in ("acount", "account make", "account create alice --credits 5usd"):
        with pytest.raises(click.UsageError):
            parse(wrong.split())


def test_the_references_are_up_to_date():
    pages = runpy.run_path(str(ROOT / "scripts/write_references.py"))["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text("utf-8") != text] == [], "run `make docs`"
