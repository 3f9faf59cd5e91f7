"""What every journal must do. To add a back end, give it a class like Sqlite and an entry in BACK_ENDS."""

import contextlib
import random

import pytest

from quotad.ledger.records.block import Block
from quotad.refusals import Refused
from quotad.store.directory import DataDirectory
from quotad.store.errors import Archived, StoreError
from quotad.store.journal import Horizon, read_record
from quotad.store.postgres.connection import Connection
from quotad.store.postgres.opening import adopt_ledger, open_journal
from quotad.store.sqlite import SqliteJournal, SqliteReader


class Sqlite:
    def __init__(self, request):
        self._path = request.getfixturevalue("tmp_path") / "journal.sqlite"

    def writer(self):
        return contextlib.closing(SqliteJournal(self._path))

    def reader(self):
        return contextlib.closing(SqliteReader(self._path))


class Postgres:
    def __init__(self, request):
        server = request.getfixturevalue("postgres")
        self._directory = DataDirectory(request.getfixturevalue("tmp_path"), server.url(server.new_schema()))
        with contextlib.closing(Connection(self._directory.store_url)) as connection:
            connection.open()
            adopt_ledger(connection, self._directory)

    def writer(self):
        return contextlib.closing(open_journal(self._directory))

    reader = writer


BACK_ENDS = {"sqlite": Sqlite, "postgres": Postgres}


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    return BACK_ENDS[request.param](request)


def block(index, size=10):
    """Three records. Every tenth block has alerts."""
    return Block(3 * index + 1, 3 * index + 3, index % 10 == 5, random.Random(index).randbytes(size) * 2)


BLOCKS = [block(index, size=index * 10) for index in range(150)]


@pytest.fixture
def journal(back_end):
    with back_end.writer() as journal:
        for written in BLOCKS:
            journal.append(written)
        yield journal


def trim(journal, through, keep=()):
    while journal.trim(through, keep):
        pass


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


def test_trimming_spares_the_boundary_and_what_it_is_told_to(back_end, journal):
    trim(journal, 150, keep=[8])
    trim(journal, 300, keep=[8, 400])
    with back_end.reader() as reader:
        assert list(reader.blocks(300)) == BLOCKS[100:]
        assert [reader.block_holding(sequence) for sequence in (8, 300)] == [BLOCKS[2], BLOCKS[99]]
        for sequence in (1, 10, 150, 297):
            with pytest.raises(Archived):
                reader.block_holding(sequence)
        with pytest.raises(Archived):
            list(reader.blocks(0))
        with pytest.raises(Refused, match="record 20 has been archived"):
            read_record(reader, 20)


def test_only_a_watcher_that_would_miss_an_alert_is_refused(journal):
    trim(journal, 300)
    assert journal.horizon_at(300) == Horizon(300, BLOCKS[95].last)
    assert journal.alert_blocks(0, 1) == journal.alert_blocks(BLOCKS[95].last, 1) == [BLOCKS[105]]
    with pytest.raises(Archived):
        journal.alert_blocks(BLOCKS[94].last, 1)
