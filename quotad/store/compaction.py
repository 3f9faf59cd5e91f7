"""Compresses old records into packs. Every block stays as it was appended, and every reader goes on unaware."""

from bisect import bisect_left
from collections.abc import Iterator

from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.packs import PACK_BYTES
from quotad.store.rows import Table, is_pack, packed_rows
from quotad.store.segments import Segments

STEP_BYTES = 12 * PACK_BYTES


def pack_rows(table: Table, start: int) -> Iterator[None]:
    """Packs the rows past a record, a transaction at each step."""

    def is_loose(sequence: int) -> bool:
        return not all(map(is_pack, table.rows_at(sequence)))

    through = table.last
    after = start + bisect_left(range(start + 1, through + 1), True, key=is_loose)  # Packs come before the rest.
    while after < through:
        with table.transaction():
            first = after
            blocks, size = [], 0
            while size < STEP_BYTES and (rows := [row for row in table.rows_after(after) if row[0] <= through]):
                blocks += (read := list(table.blocks_in(rows)))
                after, size = rows[-1][0], size + sum(len(block.records) for block in read)
            if after == first:
                return
            table.replace(blocks[0].first, after, list(packed_rows(blocks)))
        yield


def pack_segments(directory: DataDirectory, table: Table) -> Iterator[None]:
    """Moves the sealed segments into the database, a transaction at each step."""
    segments = Segments(directory.segments)
    for segment, last in list(segments.sealed()):
        while table.last < last:
            blocks = [block for block in segments.read(table.last, STEP_BYTES) if block.last <= last]
            if not blocks or blocks[0].first != table.last + 1:
                raise StoreError(f"{segment.path} is damaged or cut short after record {table.last}")
            rows = list(packed_rows(blocks))
            if list(table.blocks_in(rows)) != blocks:
                raise StoreError(f"the records after {table.last} do not read back as they were packed")
            with table.transaction():
                table.replace(blocks[0].first, blocks[-1].last, rows)
            yield
        with files.naming(segment.path):
            files.sync_directory(directory.segments)  # The next one's name first.
            segment.path.unlink()
