"""Reads archived records back, for those that need the whole history."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from quotad.ledger.records.block import Block
from quotad.store.bundles import reading_bundle
from quotad.store.errors import Archived
from quotad.store.journal import JournalReader

SUFFIX = ".quotad-archive"


def archives_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob(f"*{SUFFIX}") if path.exists()]  # A link may lead nowhere.


def archived_blocks(paths: Iterable[Path], after: int = 0) -> Iterator[Block]:
    """The blocks that end past a record. Archives may come in any order, and overlap, as an interrupted run's do."""
    starts = sorted((_start_of(path), path) for path in paths)
    needed_from = max((start for start, _ in starts if start <= after), default=0)
    for start, path in starts:
        if start > after:
            raise Archived(f"no archive holds records {after + 1} to {start}")
        if start >= needed_from:
            with reading_bundle(path, "archive") as archive:
                for block in archive.blocks():
                    if block.last > after:
                        after = block.last
                        yield block


class WithArchives:
    """A JournalReader that looks in a folder of archives for what the journal no longer has."""

    def __init__(self, journal: JournalReader, folder: Path) -> None:
        self._journal = journal
        self._folder = folder
        self.last = journal.last
        # Kept between calls, so that reading in batches decompresses each archive once.
        self._unread: Iterator[Block] = iter(())
        self._read_to = -1

    def blocks(self, after: int) -> Iterator[Block]:
        while True:
            try:
                for block in self._journal.blocks(after):
                    after = block.last
                    yield block
                return
            except Archived:
                for block in self._archived(after):
                    after = block.last
                    yield block

    def block_holding(self, sequence: int) -> Block:
        try:
            return self._journal.block_holding(sequence)
        except Archived:
            return next(self._archived(sequence - 1))

    def alert_blocks(self, after: int, limit: int) -> list[Block]:
        return self._journal.alert_blocks(after, limit)

    def close(self) -> None:
        self._journal.close()

    def _archived(self, after: int) -> Iterator[Block]:
        """At least one block."""
        first = next(self._unread, None) if after == self._read_to else None
        if first is None:
            self._unread = archived_blocks(archives_in(self._folder), after)
            first = next(self._unread, None)
        if first is None:
            raise Archived(f"record {after + 1} has been archived. Put the archives in {self._folder}")
        for block in itertools.chain([first], self._unread):
            self._read_to = block.last
            yield block


def _start_of(path: Path) -> int:
    with reading_bundle(path, "archive") as archive:
        return archive.header.after
