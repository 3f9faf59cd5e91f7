"""Keeps the history child running, tells it what is durable, and passes queries to it. Nothing here ever blocks."""

import asyncio
import contextlib
import logging
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from quotad.daemon.housekeeper import expired_before_ms
from quotad.daemon.settings import Settings
from quotad.history.link import MAX_LINE_BYTES, Answer, Call, ChildSettings, News, line_of
from quotad.ledger.ledger import Ledger
from quotad.refusals import Refused
from quotad.store.directory import DataDirectory
from quotad.store.group_commit import GroupCommit

log = logging.getLogger(__name__)

TEND_INTERVAL_S = 0.1
FIRST_RESTART_S = 0.1
LAST_RESTART_S = 30
CONNECT_TIMEOUT_S = 15
EXIT_TIMEOUT_S = 5


class HistoryChild:
    def __init__(
        self,
        settings: ChildSettings,
        durable_sequence: Callable[[], Awaitable[int]],
        expired_before_ms: Callable[[], int],
    ) -> None:
        self._expired_before_ms = expired_before_ms
        self._settings = settings
        self._durable_sequence = durable_sequence
        self._socket = Path(os.fsdecode(settings.socket))
        self._process: subprocess.Popen[bytes] | None = None
        self._rebuilding = False
        self.sequence: int | None = None
        self._supervising = asyncio.create_task(self._supervise())

    @property
    def pid(self) -> int | None:
        """Of a child that has yet to be collected."""
        return self._process.pid if self._process and self._process.returncode is None else None

    def close(self) -> None:
        self._supervising.cancel()
        if self._process:
            self._process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(EXIT_TIMEOUT_S)
        self._socket.unlink(missing_ok=True)

    def rebuild(self) -> None:
        self._rebuilding = True
        if self._process:
            self._process.kill()

    async def ask(self, query: str, request: bytes, scope: str) -> bytes:
        """Queries change nothing, so one is sent again if the child is starting or dies under it."""
        call = line_of(Call(query, request, scope, await self._durable_sequence()))
        deadline = time.monotonic() + CONNECT_TIMEOUT_S
        while time.monotonic() < deadline:
            try:
                answer = await self._exchange(call)
            except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                await asyncio.sleep(TEND_INTERVAL_S)
                continue
            if answer.reason:
                raise Refused(answer.reason, answer.message)
            return answer.response
        raise Refused("HISTORY_UNAVAILABLE", "history is not answering: it is starting, or see the daemon's log")

    async def _exchange(self, call: bytes) -> Answer:
        reader, writer = await asyncio.open_unix_connection(self._socket, limit=MAX_LINE_BYTES)
        with contextlib.closing(writer):
            writer.write(call)
            return msgspec.json.decode(await reader.readuntil(), type=Answer)

    async def _supervise(self) -> None:
        delay_s = FIRST_RESTART_S
        while True:
            started = time.monotonic()
            try:
                ending = f"ended with status {await self._run_once()}"
            except OSError as error:
                ending = f"cannot start: {error}"
            if self._rebuilding or time.monotonic() - started > LAST_RESTART_S:
                delay_s = FIRST_RESTART_S
            if not self._rebuilding:
                log.error("history %s. It restarts in %.1f s, and billing is not affected", ending, delay_s)
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, LAST_RESTART_S)

    async def _run_once(self) -> int:
        told = News(await self._durable_sequence(), 0)
        settings = msgspec.structs.replace(
            self._settings, durable_sequence=told.durable_sequence, rebuild=self._rebuilding
        )
        self._rebuilding = False
        # In a process group of its own, so that Ctrl-C reaches only the daemon.
        command = [sys.executable, "-P", "-m", "quotad.history"]
        process = self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, process_group=0
        )
        assert process.stdin and process.stdout
        with process.stdin as pipe, process.stdout as progress:
            os.set_blocking(pipe.fileno(), False)
            os.set_blocking(progress.fileno(), False)
            log.info("started history as process %d", process.pid)
            with contextlib.suppress(BrokenPipeError):
                pipe.write(line_of(settings))
            while process.poll() is None:
                await asyncio.sleep(TEND_INTERVAL_S)
                if lines := progress.read():
                    self.sequence = int(lines.split()[-1])
                # A line this short is written whole, or not at all when the pipe is full.
                with contextlib.suppress(BrokenPipeError):
                    news = News(await self._durable_sequence(), self._expired_before_ms())
                    if news != told and pipe.write(line_of(news)):
                        told = news
        self.sequence = None
        return process.returncode


def start_history(
    running: contextlib.AsyncExitStack,
    settings: Settings,
    directory: DataDirectory,
    ledger: Ledger,
    commits: GroupCommit,
    caught_up: asyncio.Event | None = None,
) -> HistoryChild | None:
    if settings.history == "off":
        return None

    async def durable_sequence() -> int:
        if caught_up:
            await caught_up.wait()
        sequence = ledger.state.sequence
        await commits.synced()
        return sequence

    child_settings = ChildSettings(
        data=bytes(directory.path.absolute()),
        socket=bytes(directory.history_socket),
        low_priority=settings.history != "eager",
        memory_mb=settings.history_memory_mb,
        keep_free_mb=2 * settings.min_free_mb,  # So that history stops well before billing does.
        store_url=directory.store_url,
        log_format=settings.log_format,
        admin_target=directory.admin_target,
    )
    child = HistoryChild(child_settings, durable_sequence, lambda: expired_before_ms(settings, ledger))
    return running.enter_context(contextlib.closing(child))
