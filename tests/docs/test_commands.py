"""The manual against the CLI and the protos, with nothing run."""

import re
import runpy
import shlex

import click
import pytest

from quotad.cli import main
from tests.docs.blocks import PAGES, ROOT, SHELLS, blocks_in, commands_in

# At the start of a line, or after a wrapper such as sudo or kubectl, and up to the shell's next operator.
QUOTAD_COMMAND = re.compile(r"(?:^|\(|bin/|&& |-- |-T quotad )quotad ([^|&>#)]*)")


def parse(words):
    """Raises what click would for an unknown command or flag. No value is converted, so no file need exist."""
    command = main
    while command:
        context = click.Context(command)
        _, words, _ = command.make_parser(context).parse_args(words)
        if not (isinstance(command, click.Group) and words):
            return
        _, command, words = command.resolve_command(context, words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_and_flags_exist(page):
    blocks = [block for block in blocks_in(page.read_text("utf-8")) if block.language in SHELLS]
    for line, _ in (command for block in blocks for command in commands_in(block)):
        for arguments in QUOTAD_COMMAND.findall(re.sub(r"\$\([^()]*\)", "VALUE", line)):
            parse(shlex.split(arguments))


@pytest.mark.parametrize("wrong", ["acount", "account make", "account create alice --credits 5usd"])
def test_wrong_commands_are_found(wrong):
    with pytest.raises(click.UsageError):
        parse(wrong.split())


def test_the_references_are_up_to_date():
    pages = runpy.run_path(str(ROOT / "scripts/write_references.py"))["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text("utf-8") != text] == [], "run `make docs`"
