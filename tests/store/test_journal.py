"""What every journal must do. To add a back end, give it a class like Local and an entry in BACK_ENDS."""

import asyncio
import contextlib
import random

import pytest

from quotad.backup.housekeeping import keep_house
from quotad.backup.link import Orders
from quotad.journal.v1.journal_pb2 import Record, Records
from quotad.ledger.records.block import Block
from quotad.ledger.state.state import State
from quotad.refusals import Refused
from quotad.store import local, packs, trimming
from quotad.store.directory import DataDirectory
from quotad.store.errors import Archived, StoreError
from quotad.store.journal import read_record
from quotad.store.local import LocalJournal, create_journal, open_table
from quotad.store.postgres.connection import Connection
from quotad.store.postgres.opening import adopt_ledger, connect, open_journal
from quotad.store.postgres.table import PostgresTable
from quotad.store.readers import open_reader
from quotad.store.rows import is_pack


class Local:
    def __init__(self, request):
        self.directory = DataDirectory(request.getfixturevalue("tmp_path"))
        create_journal(self.directory)

    def writer(self):
        return contextlib.closing(LocalJournal(self.directory))

    def reader(self):
        return contextlib.closing(open_reader(self.directory))

    def table(self):
        return open_table(self.directory)


class Postgres:
    def __init__(self, request):
        server = request.getfixturevalue("postgres")
        self.directory = DataDirectory(request.getfixturevalue("tmp_path"), server.url(server.new_schema()))
        with contextlib.closing(Connection(self.directory.store_url)) as connection:
            connection.open()
            adopt_ledger(connection, self.directory)

    def writer(self):
        return contextlib.closing(open_journal(self.directory))

    reader = writer

    def table(self):
        return contextlib.closing(PostgresTable(connect(self.directory)))


BACK_ENDS = {"local": Local, "postgres": Postgres}


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    return BACK_ENDS[request.param](request)


def block(index, size=10):
    """Three records. In every tenth block, the second is an admin change."""
    receipt = Record(receipt={"request_id": random.Random(index).randbytes(size).hex()})
    records = [receipt, Record(actor="ann") if index % 10 == 5 else receipt, receipt]
    return Block(3 * index + 1, 3 * index + 3, index % 10 == 5, Records(records=records).SerializeToString())


BLOCKS = [block(index, size=index * 2) for index in range(150)]


def compact(back_end, journal):
    journal.seal()
    list(keep_house(back_end.directory, Orders()))


@pytest.fixture(params=[None, 100], ids=["as appended", "partly compacted"])
def journal(request, back_end, monkeypatch):
    monkeypatch.setattr(local, "SEGMENT_BYTES", 20_000)
    monkeypatch.setattr(packs, "PACK_BYTES", 5000)
    with back_end.writer() as journal:
        for index, written in enumerate(BLOCKS):
            if index == request.param:
                compact(back_end, journal)
            journal.append(written)
        yield journal


def test_a_new_journal_is_empty(back_end):
    with back_end.writer() as journal:
        assert (journal.last, list(journal.blocks(0)), journal.alert_blocks(0, 9)) == (0, [], [])


def test_blocks_of_any_size_come_back_after_reopening(back_end):
    written = [block(0, 1), block(1, 300), block(2, 3 << 20)]
    for one in written:
        with back_end.writer() as journal:
            journal.append(one)
    with back_end.reader() as reader:
        assert (reader.last, list(reader.blocks(0))) == (9, written)


def test_reading_starts_after_any_block(journal):
    assert [list(journal.blocks(after)) for after in (0, 300, 450)] == [BLOCKS, BLOCKS[100:], []]


def test_a_record_is_found_in_its_block(journal):
    assert [journal.block_holding(sequence) for sequence in (1, 3, 4, 450)] == [BLOCKS[i] for i in (0, 0, 1, 149)]
    with pytest.raises(StoreError, match="lacks record 451"):
        journal.block_holding(451)


def test_alerts_are_found_without_the_rest(journal):
    assert journal.alert_blocks(17, 2) == [BLOCKS[5], BLOCKS[15]]
    assert journal.alert_blocks(18, 1) == [BLOCKS[15]]


@pytest.mark.parametrize("index", [149, 151])
def test_a_block_that_does_not_follow_the_last_is_refused(journal, index):
    with pytest.raises(StoreError, match="ends at record 450"):
        journal.append(block(index))
    assert list(journal.blocks(0)) == BLOCKS


def test_a_reader_follows_the_writer(back_end, journal):
    with back_end.reader() as reader:
        assert list(reader.blocks(450)) == []
        journal.append(block(150))
        assert list(reader.blocks(450)) == [block(150)]


def test_a_reader_is_not_disturbed_by_compaction(back_end, journal):
    with back_end.reader() as reader:
        reading = reader.blocks(0)
        read = [next(reading)]
        compact(back_end, journal)
        journal.append(block(150))
        assert [*read, *reading] == [*BLOCKS, block(150)]
        assert all(is_pack(reader.rows_at(sequence)[0]) for sequence in range(1, 448))
        assert reader.alert_blocks(0, 99) == journal.alert_blocks(0, 99) == BLOCKS[5::10]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_block_in_flight_is_read_by_its_writer_and_is_not_streamed(journal, interrupted):
    in_flight, done = Block(451, 451, True, Records(records=[{"actor": "ann"}]).SerializeToString()), []

    async def append():
        finished = asyncio.Event()
        journal.begin_append(in_flight, lambda: (done.append(True), finished.set()))
        assert (journal.last, journal.block_holding(451)) == (450, in_flight)
        if interrupted:
            assert journal.block_holding(1) == BLOCKS[0]
            assert journal.alert_blocks(450, 1) == ([in_flight] if journal.last == 451 else [])
            journal.finish_append()
        await finished.wait()
        await asyncio.sleep(0.01)

    asyncio.run(append())
    assert (done, journal.last, journal.alert_blocks(450, 1)) == ([True], 451, [in_flight])


def test_trimming_spares_the_anchor_the_admin_trail_and_what_is_needed(back_end, journal, monkeypatch):
    compact(back_end, journal)
    for through, needed in ((150, {8, 20}), (300, {8, 400})):
        monkeypatch.setattr(trimming, "_needed_by", lambda state, needed=needed: needed.__contains__)
        with back_end.table() as table:
            list(trimming.trim(table, through, State()))
    with back_end.reader() as reader:
        assert list(reader.blocks(300)) == BLOCKS[100:]
        kept = [sequence for each in reader.kept_blocks(300) for sequence in range(each.first, each.last + 1)]
        assert kept == sorted([8, *range(17, 300, 30), 298, 299, 300])
        assert read_record(reader, 8) == Records.FromString(BLOCKS[2].records).records[1].SerializeToString()
        assert [found.last for found in reader.alert_blocks(17, 2)] == [47, 77]
        for after in (0, 7):
            with pytest.raises(Archived):
                next(reader.blocks(after))
        with pytest.raises(Refused, match="record 20 has been archived"):
            read_record(reader, 20)
