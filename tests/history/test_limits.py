"""History that is behind, and queries that are too large, on a history in this process."""

import asyncio
import contextlib

import pytest

from quotad.history import history, receipts, usage
from quotad.history.follower import Follower
from quotad.refusals import Refused
from quotad.store.directory import DataDirectory
from quotad.store.readers import open_reader
from quotad.v1.history_pb2 import FindReceiptsRequest, ListReceiptsRequest, ReportUsageRequest
from tests.support.calls import charge
from tests.support.history import past

THEN = "2025-01-01T00:00Z"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with past(folder, THEN) as books:
        books.create(THEN, "acme", opening_quota=10**6)
        books.charge(THEN, *(charge("acme", str(number), tags={"n": str(number)}) for number in range(100)))
    directory = DataDirectory(folder / "data")
    with contextlib.closing(open_reader(directory)) as journal:
        follower = Follower(directory, journal, journal.last, 256, rebuild=False)
        follower.take_in(journal.last)
    with contextlib.closing(follower.database):
        yield follower.database


def ask(database, query, request, lag=0):
    return asyncio.run(history.History(database, database.sequence + lag).ask(query, request, ""))


def reason_of(*arguments, **options):
    with pytest.raises(Refused) as caught:
        ask(*arguments, **options)
    return caught.value.reason


def test_an_answer_says_how_far_it_lags_and_never_denies_what_it_has_not_seen(database):
    lag = 5_000_000
    assert ask(database, usage.report_usage, ReportUsageRequest(), lag).status.lag_records == lag
    assert reason_of(database, receipts.find_receipts, FindReceiptsRequest(id="new"), lag) == "HISTORY_UNAVAILABLE"
    assert reason_of(database, receipts.find_receipts, FindReceiptsRequest(id="new")) == "UNKNOWN_RECEIPT"


@pytest.mark.parametrize("order", [{}, {"after_sequence": 0}])
def test_a_page_that_spans_several_windows_is_whole(database, monkeypatch, order):
    monkeypatch.setattr(receipts, "FIRST_WINDOW_RECORDS", 1)
    page = ask(database, receipts.list_receipts, ListReceiptsRequest(**order)).receipts
    assert [int(receipt.request_id) for receipt in page] == sorted(range(100), reverse=not order)


def test_a_report_of_too_many_rows_is_refused(database, monkeypatch):
    monkeypatch.setattr(usage, "MAX_ROWS", 99)
    assert reason_of(database, usage.report_usage, ReportUsageRequest(by=["tag:n"])) == "QUERY_TOO_LARGE"


def test_the_top_of_too_many_rows_comes_with_the_total_of_all(database, monkeypatch):
    monkeypatch.setattr(usage, "MAX_ROWS", 99)
    report = ask(database, usage.report_usage, ReportUsageRequest(by=["tag:n"], top=3))
    assert (len(report.rows), report.total.charges, report.next_page_token) == (3, 100, "")
    for bad in ({"top": -1}, {"top": 100}, {"top": 1, "by": ["day"]}):
        assert reason_of(database, usage.report_usage, ReportUsageRequest(**bad)) == "INVALID_FIELD"


def test_a_query_that_runs_too_long_is_stopped(database, monkeypatch):
    monkeypatch.setattr(history, "QUERY_TIMEOUT_S", 0.2)
    monkeypatch.setattr(history, "QUERY_THREADS", 1)

    async def endless_then_quick():
        running = history.History(database, 0)
        with pytest.raises(Refused, match="took over"):
            await running.ask(
                lambda view, sql: view.rows(sql), "SELECT sum(hash(range)) FROM range(1::BIGINT << 50)", ""
            )
        monkeypatch.setattr(history, "QUERY_TIMEOUT_S", 60)
        return await running.ask(usage.report_usage, ReportUsageRequest(), "")

    assert asyncio.run(endless_then_quick()).total.charges == 100


@pytest.mark.parametrize("sql", ["FROM read_text('pyproject.toml')", "LOAD 'no_such.duckdb_extension'"])
def test_the_database_reaches_no_other_file(database, sql):
    with database.cursor() as cursor, pytest.raises(Exception, match="disabled"):
        cursor.execute(sql)
