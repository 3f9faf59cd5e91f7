"""One connection to PostgreSQL, for one thread at a time.

It drives libpq through psycopg's low level, because it must give up on a silent server without ever cancelling: a
commit whose wait for the replica is cancelled reports success.
"""

import contextlib
import select
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from quotad.store.errors import StoreError, Superseded, Unreachable
from quotad.store.postgres.url import describe, parameters_of

PATIENCE_S = 60.0
_DEFAULTS = {
    "application_name": "quotad",
    "connect_timeout": "3",
    "target_session_attrs": "read-write",
    "client_encoding": "UTF8",
}
# Whatever the server, the database or the role would choose. A lock's timeout strikes before the commit, so it is safe.
_SESSION = """
    SET synchronous_commit = on;
    SET client_min_messages = warning;
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '1s';
    SET enable_seqscan = off;  -- A plan made while the journal was tiny is kept as it grows.
    SET jit = off;
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 5;
    SET tcp_keepalives_count = 3;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN
        ('statement_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout');
"""
_UNIQUE_VIOLATION = b"23505"
# Connection, read-only, rollback, resources, lock, operator intervention, I/O.
_PASSING_STATES = (b"08", b"25006", b"40", b"53", b"55P03", b"57", b"58")
_SUCCEEDED = (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK)

Parameter = int | str | bytes


class Connection:
    def __init__(self, url: str, patience_s: float = PATIENCE_S) -> None:
        """It does not connect yet. `patience_s` is how long the server may stay silent."""
        self.url, self.place = url, describe(url)
        self.patience_s = patience_s
        self.before_use: Callable[[], None] | None = None
        """Set it from `send` until `receive`, to something that calls the latter."""
        self._driver: psycopg.Connection[Any] | None = None
        self._prepared: dict[str, bytes] = {}
        self._warning = ""

    @property
    def is_open(self) -> bool:
        return self._driver is not None

    def open(self) -> None:
        self.close()
        try:
            self._driver = psycopg.connect(psycopg.conninfo.make_conninfo("", **_DEFAULTS | parameters_of(self.url)))
        except (psycopg.Error, UnicodeError) as error:
            raise Unreachable(f"cannot connect to {self.place}: {_one_line(error)}") from None
        self._driver.add_notice_handler(self._note_warning)
        self._prepared, self._warning = {}, ""
        self.run_script(_SESSION)

    def close(self) -> None:
        if self._driver:
            self._driver.close()
            self._driver = None

    def run(self, statement: str, *parameters: Parameter) -> list[tuple[Any, ...]]:
        """Outside `transaction`, it has been committed when this returns."""
        self.send(statement, *parameters)
        return self.receive()

    def send(self, statement: str, *parameters: Parameter) -> int:
        """The first half of `run`. Returns the socket that the answer comes on."""
        with self._using() as driver:
            name = self._prepared.get(statement)
            if name is None:
                name = b"s%d" % len(self._prepared)
                driver.pgconn.send_prepare(name, statement.encode())
                self._finish(driver.pgconn, self.patience_s)
                self._prepared[statement] = name
            values = [value if isinstance(value, bytes) else str(value).encode() for value in parameters]
            binary = [int(isinstance(value, bytes)) for value in parameters]
            driver.pgconn.send_query_prepared(name, values, binary, pq.Format.BINARY)
            self._flush(driver.pgconn)
            return driver.pgconn.socket

    def has_answer(self) -> bool:
        """Reads what has come, without waiting. A failure is an answer, which `receive` raises."""
        try:
            if self._driver:
                self._driver.pgconn.consume_input()
                return not self._driver.pgconn.is_busy()
        except psycopg.Error:
            pass
        return True

    def receive(self, is_overdue: bool = False) -> list[tuple[Any, ...]]:
        """The second half of `run`."""
        with self._using() as driver:
            result = self._finish(driver.pgconn, 0 if is_overdue else self.patience_s)
            if not result.nfields:
                return [()] * (result.command_tuples or 0)
            rows = Transformer(driver)
            rows.set_pgresult(result)
            return rows.load_rows(0, result.ntuples, tuple)

    def run_script(self, script: str) -> None:
        with self._using() as driver:
            driver.pgconn.send_query(script.encode())
            self._finish(driver.pgconn, self.patience_s)

    @contextlib.contextmanager
    def transaction(self, mode: str = "") -> Iterator[None]:
        """A failure closes the connection, which undoes it."""
        try:
            self.run_script(f"BEGIN {mode}")
            yield
            self.run_script("COMMIT")
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def _using(self) -> Iterator["psycopg.Connection[Any]"]:
        if self.before_use:
            self.before_use()
        if self._driver is None:
            raise Unreachable(f"there is no connection to {self.place}")
        try:
            yield self._driver
        except (psycopg.Error, Unreachable) as error:
            self.close()
            raise Unreachable(f"{self.place}: {_one_line(error)}") from None

    def _flush(self, libpq: "pq.abc.PGconn") -> None:
        while libpq.flush():
            self._wait(libpq, select.POLLIN | select.POLLOUT, self.patience_s)

    def _finish(self, libpq: "pq.abc.PGconn", patience_s: float) -> "pq.abc.PGresult":
        """Reads until the server is ready for more, since the commit, and any warning of it, follow the result."""
        self._flush(libpq)
        results = []
        while True:
            while libpq.is_busy():
                self._wait(libpq, select.POLLIN, patience_s)
            if (result := libpq.get_result()) is None:
                break
            results.append(result)
        if self._warning:
            raise Unreachable(f"it warned: {self._warning}")
        for result in results:
            if result.status not in _SUCCEEDED:
                raise self._error_of(result)
        return results[-1]

    def _wait(self, libpq: "pq.abc.PGconn", events: int, patience_s: float) -> None:
        waiting = select.poll()
        waiting.register(libpq.socket, events)
        # Asked twice, since the time may have passed while this process was stopped.
        if not (waiting.poll(patience_s * 1000) or waiting.poll(0)):
            raise Unreachable(f"no answer in {self.patience_s:g} s. It, or its synchronous replica, may be away")
        libpq.consume_input()

    def _error_of(self, result: "pq.abc.PGresult") -> StoreError:
        state = result.error_field(pq.DiagnosticField.SQLSTATE)
        message = (result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message).decode(
            errors="replace"
        )
        if not state or state.startswith(_PASSING_STATES):
            return Unreachable(message)
        return (Superseded if state == _UNIQUE_VIOLATION else StoreError)(f"{self.place}: {message}")

    def _note_warning(self, warning: psycopg.errors.Diagnostic) -> None:
        if warning.severity_nonlocalized not in ("INFO", "NOTICE", "LOG", "DEBUG"):
            self._warning = warning.message_primary or "with no text"


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
