"""An authority's life on PostgreSQL: stand by, take over, lead, and then stop or step down."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import NoReturn

import uvloop

from quotad.admin import first_use
from quotad.admin.starting import draw_start
from quotad.clock import now_ms
from quotad.currency import Exchange
from quotad.daemon import periodic
from quotad.daemon.gateway_port import publish_address
from quotad.daemon.housekeeper import Housekeeper
from quotad.daemon.reloading import STOP_SIGNALS, Reloaded, after_reload, reload
from quotad.daemon.services import Services, prepare_ledger, start_services
from quotad.daemon.settings import Settings, StartError, StoreSettings
from quotad.daemon.standby_prices import StandbyPrices
from quotad.importers.prices.files import PriceFile
from quotad.journal.v1.journal_pb2 import Record, Records
from quotad.ledger.commands import upkeep
from quotad.ledger.ledger import Ledger
from quotad.ledger.records.block import Block
from quotad.monitoring.watched import Gauge
from quotad.rpc.auth import Door
from quotad.rpc.listeners import Tls
from quotad.store.directory import DataDirectory
from quotad.store.errors import Superseded, Unreachable
from quotad.store.formats import FORMATS
from quotad.store.group_commit import GroupCommit
from quotad.store.journal import read_record, time_of
from quotad.store.postgres import roster
from quotad.store.postgres.checkpoints import fetch_checkpoint
from quotad.store.postgres.connection import Connection
from quotad.store.postgres.following import Following, News, Outdated
from quotad.store.postgres.journal import ROWS_PER_READ, PostgresJournal
from quotad.store.postgres.leadership import Leader, Leadership
from quotad.store.postgres.opening import adopt_ledger, check_not_sqlite
from quotad.store.postgres.schema import has_only_async_replicas, read_format
from quotad.store.snapshotter import Snapshotter
from quotad.store.store import Store, anchor_of, replay_block

log = logging.getLogger(__name__)

POLL_S = 0.04
RETRY_S = 0.25
LAST_REPLIES_S = 0.25
# Two authorities give the same words, so that a sidecar which tries each in turn logs them once.
STANDBY = "this authority is a standby: `quotad store status` names the active one"
AWAY = "this authority cannot reach its database"


def serve_on_postgres(settings: Settings, asked: StoreSettings, price_file: PriceFile | None, tls: Tls | None) -> None:
    """A real start needs the database. After stepping down, it waits for it."""
    directory, reloaded = DataDirectory(settings.data, asked.url), after_reload()
    connection = Connection(asked.url, patience_s=2 * asked.takeover_ms / 1000)
    journal = PostgresJournal(connection)
    check_not_sqlite(directory)
    with contextlib.closing(Store(directory, journal)) as store:
        directory.address_file.unlink(missing_ok=True)
        if reloaded:
            settings = replace(settings, listen=reloaded.listen)
        else:
            _check_database(directory, asked)
        prices = StandbyPrices.of(price_file, settings.prices) if price_file and settings.prices else None

        async def live() -> None:
            await Candidate(settings, asked, store, journal, prices, has_stood_by=bool(reloaded)).live(tls)

        uvloop.run(live())


def _check_database(directory: DataDirectory, asked: StoreSettings) -> None:
    with contextlib.closing(Connection(asked.url)) as connection:
        connection.open()
        if has_only_async_replicas(connection, asked.accept_fsync_off) and not asked.accept_async_replicas:
            raise StartError(
                f"{connection.place} has replicas, and waits for none of them, so a failover would lose answered "
                "calls. Set synchronous_standby_names, or give --accept-async-replicas"
            )
        adopt_ledger(connection, directory)
        fetch_checkpoint(connection, directory)


class Candidate:
    """It listens from the start, with its door shut, so that a takeover has only to open it."""

    _services: Services
    _housekeeper: Housekeeper | None = None

    def __init__(
        self,
        settings: Settings,
        asked: StoreSettings,
        store: Store,
        journal: PostgresJournal,
        prices: StandbyPrices | None,
        has_stood_by: bool,
    ) -> None:
        self._settings, self._store, self._journal, self._prices = settings, store, journal, prices
        self._has_stood_by = has_stood_by
        self._state, anchor = store.load_unchecked()
        journal.advance_to(anchor)
        self._following = Following(journal, store.directory, asked.accept_async_replicas, asked.accept_fsync_off)
        self._leadership = Leadership(journal, asked.takeover_ms)
        self._ledger = Ledger(self._state, settings.limits, partial(read_record, journal), first_use)
        self._commits = GroupCommit(self._ledger, self, self._fail, self._leadership.confirm)
        self._snapshotter = Snapshotter(store, self._state, settings.snapshot_every, lambda: settings.min_free_mb << 20)
        self._door = Door(self._state, STANDBY)
        self._caught_up = asyncio.Event()
        self._leaving = asyncio.Event()
        self._is_stopping = False
        self._name, self._version = "", metadata.version("quotad")
        self._signed_s = self._next_format_s = 0.0
        self._first_beat: int | None = None
        self._standing_by_for = 0
        self._problem = ""

    async def live(self, tls: Tls | None) -> None:
        # Not through the loop, which may be waiting for the database, and may never turn again.
        for stop_signal in STOP_SIGNALS:
            signal.signal(stop_signal, partial(self._stop, asyncio.get_running_loop()))
        async with contextlib.AsyncExitStack() as running:
            parts = self._store, self._ledger, self._commits, self._door, self._fail, tls, self._caught_up
            self._services = await start_services(running, self._settings, *parts, self._leadership.pausing)
            publish_address(running, self._store.directory, self._services.gateway)
            self._services.watched.gauges.append(
                Gauge("database_connected", "1 while PostgreSQL is answering.", lambda: int(not self._problem))
            )
            self._name = f"{socket.gethostname()}:{self._services.gateway.address.rpartition(':')[2]}"
            self._shut(STANDBY)
            await self._stand_by()
            if self._leadership.term:
                await self._lead()
            if not self._is_stopping:
                await asyncio.sleep(LAST_REPLIES_S)
                self._reload()
            log.info("stopping")
            with contextlib.suppress(Unreachable):
                roster.sign_out(self._journal.connection, self._name)
        await self._commits.synced()
        with contextlib.suppress(Unreachable):
            self._snapshotter.finish()

    def begin_append(self, block: Block, when_done: Callable[[], None]) -> None:
        self._leadership.check()
        self._journal.begin_append(block, when_done)

    def finish_append(self) -> None:
        self._journal.finish_append()
        if self._leadership.term:
            self._following.note_answered(self._journal.last)

    def append(self, block: Block) -> None:
        self._leadership.check()
        self._journal.append(block)

    async def _stand_by(self) -> None:
        while not (self._leadership.term or self._is_stopping):
            try:
                await self._follow()
            except Superseded:
                pass  # The leader spoke after all, or another standby was first.
            except Outdated as error:
                log.warning("loading the ledger again: %s", error)
                self._reload()
            except Unreachable as error:
                if self._problem != str(error):
                    self._problem = str(error)
                    log.error("waiting for the database: %s", error)
                self._caught_up.clear()
                self._shut(AWAY)
                await asyncio.sleep(RETRY_S)

    async def _follow(self) -> None:
        news = await asyncio.to_thread(self._read)
        if self._problem:
            self._problem = ""
            self._shut(STANDBY)
            log.info("the database is answering again")
        self._ledger.journal_format = news.format
        for block in news.blocks:
            self._apply(block)
        if news.blocks:
            self._ledger.now_ms = time_of(news.blocks[-1])  # Which history's retention goes by.
        self._snapshotter.tend()
        if len(news.blocks) < ROWS_PER_READ:
            self._caught_up.set()
            self._note_leader(news.leader)
            if news.is_vacant:
                await self._take_over(news.leader)
            elif not (news.blocks and news.leader.resigned):
                await asyncio.sleep(POLL_S)

    def _read(self) -> News:
        if not self._journal.connection.is_open:
            self._following.connect()
        self._sign_in()
        return self._following.read(self._name)

    def _apply(self, block: Block) -> None:
        replay_block(self._state, block)
        self._ledger.note_replayed()
        self._journal.advance_to(anchor_of(block))
        self._following.note_answered(block.first - 1)  # A writer goes on only once its last row is safe.

    def _note_leader(self, leader: Leader) -> None:
        """Once it is seen to be alive."""
        self._first_beat = leader.beat if self._first_beat is None else self._first_beat
        if leader.beat != self._first_beat and not leader.resigned and leader.term != self._standing_by_for:
            self._standing_by_for, gateway = leader.term, self._services.gateway
            log.info("standing by on %s with the %s listener; %s is active", gateway.address, gateway.kind, leader.name)
            gc.freeze()
            self._has_stood_by = True

    async def _take_over(self, silent: Leader) -> None:
        """The record is applied only once it is in the journal, so a standby that loses is still in step."""
        record = Record(time_ms=now_ms(), started=draw_start(self._ledger, self._settings.limits))
        sequence = self._state.sequence + 1
        opening = Block(sequence, sequence, False, Records(records=[record]).SerializeToString())
        await asyncio.to_thread(self._leadership.take_over, silent, self._name, opening)
        self._apply(opening)
        if silent.name:
            log.info("took over from %s, which %s", silent.name, "resigned" if silent.resigned else "was silent")

    async def _lead(self) -> None:
        services = self._services
        try:
            upkeep.advance(self._ledger, now_ms(), None)
            if self._prices and self._has_stood_by:
                self._prices.load(self._ledger, self._settings.exchange)
                self._prices = None
            if self._has_stood_by:  # The ledger has its currency, and a flag that differs must not stop a takeover.
                self._settings = replace(self._settings, exchange=Exchange())
            prepare_ledger(self._settings, self._ledger, self._prices.file if self._prices else None)
        except Unreachable as error:
            self._fail(error)
        services.authority.begin()
        await self._commits.synced()
        gc.freeze()
        self._door.shut_because = ""
        await services.gateway.set_serving(True)
        services.announce()
        housekeeper = self._housekeeper = Housekeeper(
            self._settings, self._store, self._ledger, expirable_through=services.in_history
        )
        chores = (
            partial(self._snapshotter.tend, self._commits.sync),
            housekeeper.tend,
            self._sign_in,
            self._heed_upgrade,
            self._heed_handover,
            lambda: services.authority.tend(now_ms()),
        )
        upkeeping = asyncio.create_task(periodic.tend(self._ledger, self._commits, *chores, fail=self._fail))
        await self._leaving.wait()

        self._shut(STANDBY)
        upkeeping.cancel()
        housekeeper.close()
        services.authority.stop()
        await self._commits.synced()
        try:
            self._leadership.resign()
        except Unreachable as error:
            self._fail(error)
        await services.gateway.set_serving(False)

    def _heed_upgrade(self) -> None:
        if self._ledger.journal_format != FORMATS[-1] and time.monotonic() >= self._next_format_s:
            self._next_format_s = time.monotonic() + roster.SIGN_EVERY_S
            self._ledger.journal_format = read_format(self._journal.connection)

    def _heed_handover(self) -> None:
        if self._leadership.successor:
            log.info("handing over to %s", self._leadership.successor)
            self._leaving.set()

    def _sign_in(self) -> None:
        if time.monotonic() - self._signed_s >= roster.SIGN_EVERY_S:
            self._signed_s = time.monotonic()
            roster.sign_in(self._journal.connection, self._name, self._version, self._journal.last)

    def _shut(self, why: str) -> None:
        self._door.shut_because = self._services.watched.unready = why

    def _stop(self, loop: asyncio.AbstractEventLoop, *unused: object) -> None:
        self._is_stopping = True
        if not loop.is_closed():
            loop.call_soon_threadsafe(self._leaving.set)

    def _fail(self, error: BaseException) -> NoReturn:
        if not isinstance(error, Unreachable | Superseded):
            periodic.fail(error)
        log.error("stepping down: %s", error)
        self._reload()

    def _reload(self) -> NoReturn:
        history = self._services.history
        if self._housekeeper:
            self._housekeeper.close()
        children = [pid for pid in (history.pid if history else None, self._snapshotter.pid) if pid]
        reload(Reloaded(self._services.gateway.address, children), lambda: self._is_stopping)
