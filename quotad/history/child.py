"""The history child's life. It has no orderly stop: it may be killed at any moment, and carries on from its file."""

import asyncio
import contextlib
import fcntl
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NoReturn

import duckdb
import msgspec

from quotad.console.answers import Answers
from quotad.history.database import UnusableHistory
from quotad.history.follower import Follower
from quotad.history.history import CATCH_UP_S, History
from quotad.history.link import ChildSettings, News, line_of
from quotad.history.socket_service import start_socket_service
from quotad.log_formats import start_logging
from quotad.priority import use_spare_cpu_only
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.readers import open_reader

log = logging.getLogger(__name__)

PROGRESS_INTERVAL_S = 1
TRICKLE_RECORDS = 2000
BRIEF_CATCH_UP_S = 0.5


async def start_services(running: contextlib.AsyncExitStack, history: History, settings: ChildSettings) -> None:
    """Everything that the child serves starts here."""
    socket = Path(os.fsdecode(settings.socket))
    running.callback((await start_socket_service(history, Answers(settings.admin_target), socket)).close)


def run(settings: ChildSettings, from_daemon: BinaryIO) -> NoReturn:
    start_logging(settings.log_format, "history")
    loop = asyncio.new_event_loop()
    announced: asyncio.Queue[News] = asyncio.Queue()
    threading.Thread(target=_listen_to_daemon, args=(from_daemon, loop, announced), daemon=True).start()
    try:
        loop.run_until_complete(_serve(settings, announced))
    except Exception as error:
        expected = isinstance(error, StoreError | UnusableHistory | OSError | duckdb.Error)
        log.error("stopping: %s", error, exc_info=None if expected else error)
    os._exit(1)


def _listen_to_daemon(from_daemon: BinaryIO, loop: asyncio.AbstractEventLoop, announced: asyncio.Queue[News]) -> None:
    """On its own thread, so that the child ends with the daemon whatever else it is doing."""
    for line in from_daemon:
        loop.call_soon_threadsafe(announced.put_nowait, msgspec.json.decode(line, type=News))
    os._exit(0)


async def _serve(settings: ChildSettings, announced: asyncio.Queue[News]) -> None:
    to_daemon = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Whatever a library prints goes to the log.
    directory = DataDirectory(Path(os.fsdecode(settings.data)), settings.store_url)
    # The child of the last daemon may still be on its way out.
    fcntl.flock(files.open_private(directory.history_lock, os.O_RDWR), fcntl.LOCK_EX)
    journal = open_reader(directory)
    follower = Follower(directory, journal, settings.durable_sequence, settings.memory_mb, settings.rebuild)
    in_passing = in_bulk = ThreadPoolExecutor(1, "follower")
    if settings.low_priority:
        in_bulk = ThreadPoolExecutor(1, "bulk", initializer=use_spare_cpu_only)
        with follower.database.cursor() as cursor:
            cursor.execute("SET threads = 1")  # So that all work keeps the priority of the thread that asked for it.

    def take_in(durable: int) -> "asyncio.Future[None]":
        """A trickle is not left to spare CPU time, so that on a busy machine a caller still sees its own charges."""
        thread = in_passing if durable - follower.database.sequence <= TRICKLE_RECORDS else in_bulk
        return asyncio.get_running_loop().run_in_executor(thread, follower.take_in, durable, settings.keep_free_mb)

    history = History(
        follower.database, settings.durable_sequence, BRIEF_CATCH_UP_S if settings.low_priority else CATCH_UP_S
    )
    async with contextlib.AsyncExitStack() as running:
        await start_services(running, history, settings)
        noting = asyncio.create_task(_note_announcements(history, follower, announced))
        running.callback(noting.cancel)
        running.callback(asyncio.create_task(_report_progress(history, to_daemon)).cancel)
        await history.follow(take_in)


async def _report_progress(history: History, to_daemon: int) -> None:
    while True:
        os.write(to_daemon, line_of(history.sequence))
        await asyncio.sleep(PROGRESS_INTERVAL_S)


async def _note_announcements(history: History, follower: Follower, announced: asyncio.Queue[News]) -> None:
    while True:
        news = await announced.get()
        history.note_durable(news.durable_sequence)
        follower.expired_before_ms = news.expired_before_ms
