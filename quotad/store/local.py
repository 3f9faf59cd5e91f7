"""Appends to a directory's own journal: one write and one sync of a segment for each block."""

import asyncio
import contextlib
import os
import select
from collections.abc import Callable, Iterable, Iterator

from quotad.ledger.records.block import Block
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.formats import FORMATS
from quotad.store.journal import Horizon
from quotad.store.local_reader import LocalReader
from quotad.store.position import PositionWriter, encode_position
from quotad.store.segments import create_segment, header_of
from quotad.store.sqlite import SqliteTable, create_database
from quotad.store.sqlite_reader import SqliteReader
from quotad.store.syncing import Syncer

SEGMENT_BYTES = 16 << 20
# A sync that lengthens the file takes twice as long, so it lays zeros for the next few blocks to overwrite.
ZEROS = bytes(256 << 10)
ZEROS_BELOW_BYTES = len(ZEROS) // 8


class LocalJournal(LocalReader):
    """It stays read-only until the first write, so that a directory that is refused is left as it was found."""

    def __init__(self, directory: DataDirectory) -> None:
        self._syncer: Syncer | None = None
        super().__init__(directory)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._in_flight: Block | None = None
        self._when_done: Callable[[], None] | None = None
        self._failure: StoreError | None = None
        self._file = self._file_bytes = -1
        self._wants_compaction = len(self._segments.all) > 1 or self.format != FORMATS[-1]

    def begin_append(self, block: Block, when_done: Callable[[], None]) -> None:
        syncer = self._begin(block)
        self._when_done = when_done
        if self._loop is None:
            self._loop = asyncio.get_running_loop()
            self._loop.add_reader(syncer.reported, self._hear)

    def finish_append(self) -> None:
        if self._in_flight and self._syncer:
            waiting = select.poll()
            waiting.register(self._syncer.reported, select.POLLIN)
            while not self._collect():
                waiting.poll()
            if self._when_done and self._loop:
                self._loop.call_soon(self._when_done)
                self._when_done = None
        if self._failure:
            raise self._failure

    def append(self, block: Block) -> None:
        self._begin(block)
        self.finish_append()

    def block_holding(self, sequence: int) -> Block:
        block = self._in_flight
        return block if block and block.first <= sequence <= block.last else super().block_holding(sequence)

    def wants_compaction(self) -> bool:
        wanted, self._wants_compaction = self._wants_compaction, False
        return wanted

    def seal(self) -> None:
        self.finish_append()
        with files.naming(self._segments.folder):
            if not self._syncer:
                self._begin_writing()
            elif self._segments.all[-1].size:
                self._start_segment()

    def close(self) -> None:
        if self._syncer:
            if self._loop and not self._loop.is_closed():
                self._loop.remove_reader(self._syncer.reported)
            self._syncer.close()
            self._position.close()
            os.close(self._file)
        super().close()

    def _begin(self, block: Block) -> Syncer:
        self.finish_append()
        if block.first != self.last + 1:
            raise self._cannot_write(block, f"the journal ends at record {self.last}")
        if not self._syncer or self._segments.all[-1].size >= SEGMENT_BYTES:
            self.seal()
        assert self._syncer
        offset, content = self._segments.all[-1].size, header_of(block) + block.records
        if offset + len(content) > self._file_bytes:
            content += ZEROS if len(content) < ZEROS_BELOW_BYTES else b""
            self._file_bytes = offset + len(content)
        self._syncer.begin(self._file, content, offset, self._position.descriptor, encode_position(block.last))
        self._in_flight = block
        return self._syncer

    def _hear(self) -> None:
        if (when_done := self._when_done) and self._collect():
            self._when_done = None
            when_done()

    def _collect(self) -> bool:
        """Whether the append in flight has ended."""
        block = self._in_flight
        assert self._syncer and block
        if (error := self._syncer.outcome()) is None:
            return False
        self._in_flight = None
        if error:
            self._failure = self._cannot_write(block, os.strerror(error))
        else:
            self._segments.all[-1].add(block.last, block.has_alerts, len(block.records))
            self.last = self.synced = block.last
        return True

    def _cannot_write(self, block: Block, cause: str) -> StoreError:
        return StoreError(f"{self._segments.folder}: cannot write records {block.first} to {block.last}: {cause}")

    def _refresh(self) -> None:
        """It makes every new segment itself."""

    def _begin_writing(self) -> None:
        # After a kill or a failed sync, the last block may be visible and yet not on disk.
        for segment in self._segments.all[-1:]:
            files.rewrite(segment.path)
        if self.format != FORMATS[-1]:
            files.make_directory(self._segments.folder)
            with open_table(self._directory) as table:
                table.raise_format()
        self._start_segment()
        self._position = PositionWriter(self._directory.position, self.last)
        self._syncer = Syncer()

    def _start_segment(self) -> None:
        segment, file = create_segment(self._segments.folder, self.last + 1)
        if self._file >= 0:
            os.close(self._file)
        self._file, self._file_bytes = file, 0
        self._segments.refresh()
        self._segments.all[-1] = segment
        self._wants_compaction |= len(self._segments.all) > 1


@contextlib.contextmanager
def open_table(directory: DataDirectory) -> Iterator[SqliteTable]:
    """Waits for any other process that has it open."""
    with files.locked(directory.segments, exclusive=True), contextlib.closing(SqliteTable(directory.journal)) as table:
        yield table


def create_journal(directory: DataDirectory, blocks: Iterable[Block] = (), horizon: Horizon | None = None) -> None:
    """With no blocks the database comes last, so that a start that was cut short can begin again."""
    with files.naming(directory.path):
        os.close(create_segment(directory.segments, 1)[1])
        create_database(directory.journal, blocks, horizon)
        with contextlib.closing(SqliteReader(directory.journal)) as database:
            if database.last:
                os.close(create_segment(directory.segments, database.last + 1)[1])
                PositionWriter(directory.position, database.last).close()
