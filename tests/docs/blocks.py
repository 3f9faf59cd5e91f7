"""The code blocks of a Markdown page. CONTRIBUTING.md explains the marks."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SHELLS = ("sh", "bash", "console")
MARK = re.compile(r"<!-- (not run|file): (.+) -->")


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str
    file: str | None
    skipped: bool

    @property
    def runs(self):
        return self.language in (*SHELLS, "python") and not (self.skipped or self.file)


def blocks_in(page):
    lines = ["", *page.splitlines()]
    for token in MarkdownIt().parse(page):
        if token.type not in ("fence", "code_block"):
            continue
        above = next((line for line in reversed(lines[: token.map[0] + 1]) if line), "")
        mark = dict(MARK.findall(above))
        language = token.info if token.type == "fence" else "console" if token.content.startswith("$ ") else "sh"
        yield Block(token.map[0] + 1, language, token.content, mark.get("file"), "not run" in mark)


def commands_in(block):
    """Each command, with the output that the page shows for it."""
    text = block.text.replace("\\\n", "")
    if block.language == "console":
        return [session.partition("\n")[::2] for session in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    return [(line, "") for line in text.splitlines() if line.strip() and not line.startswith("#")]
