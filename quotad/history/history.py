"""A running history: one thread follows the journal, and others answer queries.

A query is a plain function of a View and a request, such as `receipts.list_receipts`. `History.ask` runs one.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import duckdb

from quotad.history.database import Cursor, Database, read_progress
from quotad.history.view import View
from quotad.refusals import Refused
from quotad.v1.history_pb2 import GetHistoryStatusRequest, GetHistoryStatusResponse, HistoryStatus

log = logging.getLogger(__name__)

Request = TypeVar("Request")
Response = TypeVar("Response")

# Each batch costs a sync of the disk that the journal may share, so they are seldom unless a query waits.
BATCH_INTERVAL_S = 1
CATCH_UP_S = 2
CATCH_UP_RECORDS = 1_000_000
QUERY_TIMEOUT_S = 60
QUERY_THREADS = 2
MAX_WAITING_QUERIES = 64


class History:
    def __init__(self, database: Database, durable_sequence: int, catch_up_s: float = CATCH_UP_S) -> None:
        self._catch_up_s = catch_up_s
        self.database = database
        self.durable_sequence = durable_sequence
        self._awaited = asyncio.Event()
        self._advanced = asyncio.Condition()
        self._threads = ThreadPoolExecutor(QUERY_THREADS, "query")
        self._queries = 0

    @property
    def sequence(self) -> int:
        """The last record taken in."""
        return self.database.sequence

    def note_durable(self, sequence: int) -> None:
        self.durable_sequence = max(self.durable_sequence, sequence)

    async def follow(self, take_in_batch: Callable[[int], "asyncio.Future[None]"]) -> None:
        while True:
            self._awaited.clear()
            target = self.durable_sequence
            while True:
                before = self.sequence
                await take_in_batch(self.durable_sequence)
                async with self._advanced:
                    self._advanced.notify_all()
                if self.sequence == before or self.sequence >= target:
                    break
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._awaited.wait(), BATCH_INTERVAL_S)

    async def ask(self, query: Callable[[View, Request], Response], request: Request, scope: str) -> Response:
        """`scope` names the account whose subtree the caller may see, or is empty for everything. Raises Refused.

        It first gives history a moment to take in what is durable now, so that a caller sees its own charges.
        """
        if self._queries >= MAX_WAITING_QUERIES:
            raise Refused("OVERLOADED", f"history has {MAX_WAITING_QUERIES} queries waiting")
        self._queries += 1
        try:
            durable = self.durable_sequence
            if not getattr(request, "page_token", ""):  # Or a long export would wait for every page.
                await self._catch_up(durable)
            return await self._run(query, request, scope, durable)
        finally:
            self._queries -= 1

    async def _catch_up(self, durable: int) -> None:
        if 0 < durable - self.sequence <= CATCH_UP_RECORDS:
            self._awaited.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._catch_up_s), self._advanced:
                    await self._advanced.wait_for(lambda: self.sequence >= durable)

    async def _run(
        self, query: Callable[[View, Request], Response], request: Request, scope: str, durable: int
    ) -> Response:
        cursor = self.database.cursor()

        def answer() -> Response:
            with cursor:
                return query(view_of(self.database, cursor, scope, durable), request)

        try:
            async with asyncio.timeout(QUERY_TIMEOUT_S):
                return await asyncio.get_running_loop().run_in_executor(self._threads, answer)
        except TimeoutError:
            raise Refused("QUERY_TOO_LARGE", f"the query took over {QUERY_TIMEOUT_S} s. Narrow it") from None
        except duckdb.OutOfMemoryException:
            raise Refused("QUERY_TOO_LARGE", "the query needs more than history's memory. Narrow it") from None
        except duckdb.Error as error:
            log.error("a query of history failed: %r", error)
            raise Refused("HISTORY_UNAVAILABLE", "history cannot be read: see the daemon's log") from None
        finally:
            with contextlib.suppress(duckdb.ConnectionException):  # It has finished.
                cursor.interrupt()


def view_of(database: Database, cursor: Cursor, scope: str, durable_sequence: int) -> View:
    cursor.begin()
    anchor, time_ms = read_progress(cursor)
    status = HistoryStatus(sequence=anchor.sequence, lag_records=max(0, durable_sequence - anchor.sequence))
    [(status.missing_records,)] = cursor.execute("SELECT coalesce(sum(last - first + 1), 0) FROM gaps").fetchall()
    if anchor.sequence:
        status.time.FromMilliseconds(time_ms)
    return View(database, cursor, scope, status)


def get_status(view: View, request: GetHistoryStatusRequest) -> GetHistoryStatusResponse:
    return GetHistoryStatusResponse(status=view.status)
