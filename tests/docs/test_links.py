import re

import pytest
from markdown_it import MarkdownIt

from tests.docs.blocks import PAGES, ROOT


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_broken_links_are_found(tmp_path):
    (page := tmp_path / "page.md").write_text("# A title\n\n[1](#a-title) [2](#other) [3](page.md#a-title) [4](no.md)")
    assert list(broken_links(page)) == ["#other", "no.md"]


def test_pages_that_comments_name_exist():
    folders = ("benchmarks", "deploy", "fuzz", "proto", "quotad", "scripts")
    suffixes = (".py", ".pyx", ".pxd", ".proto", ".yml", ".yaml", ".env", ".service")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in suffixes]
    named = {
        (file, page) for file in files for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text("utf-8"))
    }
    assert named
    assert [(file, page) for file, page in named if not (ROOT / page).is_file()] == []
