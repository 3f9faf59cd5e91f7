"""Shows how far a long export has got."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import click

Page = TypeVar("Page")

QUIET_S = 0.5


def counted(
    pages: Iterable[Page], what: str, size: Callable[[Page], int], total: Callable[[Page], int] | None = None
) -> Iterator[Page]:
    """On standard error, if that is a terminal. The line is gone while a page is used, so that it can be printed."""
    if not sys.stderr.isatty():
        yield from pages
        return
    start, count, line = time.monotonic(), 0, ""
    try:
        for page in pages:
            _erase(line)
            yield page
            count += size(page)
            if time.monotonic() - start >= QUIET_S:
                line = f"Read {count:,}{f' of {total(page):,}' if total else ''} {what}"
                click.echo(line, nl=False, err=True)
    finally:
        _erase(line)


def _erase(line: str) -> None:
    if line:
        click.echo(f"\r{' ' * len(line)}\r", nl=False, err=True)
