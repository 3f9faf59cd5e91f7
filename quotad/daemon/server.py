"""The daemon's life: recover, listen, tend, and stop."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
from collections.abc import Callable
from functools import partial
from typing import NoReturn

import uvloop

from quotad.daemon.admin_ports import start_admin_port, start_admin_socket
from quotad.daemon.exposure import checked_tls
from quotad.daemon.history_child import start_history
from quotad.daemon.logs import UnbookedLog
from quotad.daemon.settings import Settings, StartError
from quotad.daemon.starting_prices import load_starting_prices
from quotad.ledger import upkeep
from quotad.ledger.admin import tokens
from quotad.ledger.admin.prices import current_version
from quotad.ledger.admin.session import Session
from quotad.ledger.admin.starting import start_ledger
from quotad.ledger.ledger import Ledger
from quotad.pricing.files import PriceFile, PriceFileError, read_prices
from quotad.rpc import listeners
from quotad.rpc.admin_service import AdminService
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.quota_service import now_ms, quota_handlers
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.group_commit import GroupCommit
from quotad.store.journal import read_record
from quotad.store.snapshotter import Snapshotter
from quotad.store.space import DiskGuard, Trimmer
from quotad.store.store import Store
from quotad.v1.token_pb2 import ROLE_GATEWAY, Token

log = logging.getLogger(__name__)

TEND_INTERVAL_S = 0.1
EXIT_FAILED = 70


def serve(settings: Settings) -> None:
    """Runs until SIGTERM or SIGINT."""
    tls = checked_tls(settings, settings.listen, *filter(None, [settings.admin_listen]))
    try:
        price_file = read_prices(settings.prices) if settings.prices else None
        with contextlib.closing(Store(DataDirectory(settings.data))) as store:
            uvloop.run(_run(settings, store, price_file, tls))
    except (OSError, PriceFileError, StoreError) as error:
        raise StartError(str(error)) from error


def fail(error: BaseException) -> NoReturn:
    """Memory can no longer be trusted, so nothing more is written or answered. A restart recovers from the journal."""
    log.critical("stopping: %s", error, exc_info=None if isinstance(error, StoreError) else error)
    os._exit(EXIT_FAILED)


async def _run(settings: Settings, store: Store, price_file: PriceFile | None, tls: listeners.Tls | None) -> None:
    directory = store.directory
    directory.address_file.unlink(missing_ok=True)
    ledger = _open_ledger(settings, store, price_file)
    commits = GroupCommit(ledger, store.journal, fail)
    guard = DiskGuard(store, ledger, settings.min_free_mb << 20)
    snapshotter = Snapshotter(store, ledger.state, settings.snapshot_every, guard.ample_bytes)
    stopping = asyncio.Event()
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, stopping.set)

    async with contextlib.AsyncExitStack() as running:
        history = start_history(running, settings, directory, ledger, commits)
        service = listeners.Service(quota_handlers(ledger), TokenAuthenticator(ledger.state), commits.after_sync, fail)
        try:
            gateway = await listeners.start_listener(settings.listener, settings.listen, service, tls)
            running.push_async_callback(gateway.close)
            admin = AdminService(ledger, store.journal, commits, fail, history)
            await start_admin_socket(running, admin, directory)
            if settings.admin_listen:
                await start_admin_port(running, admin, settings.admin_listen, tls)
        except (OSError, ValueError) as error:
            raise StartError(str(error)) from error
        await commits.synced()
        gc.freeze()  # What was loaded stays, so the collector need not walk it again.
        files.write_whole(directory.address_file, f"{gateway.address}\n{gateway.kind}\n".encode())
        running.callback(directory.address_file.unlink, missing_ok=True)
        log.info(
            "serving on %s with the %s listener; the token is in %s",
            gateway.address,
            gateway.kind,
            directory.token_file,
        )
        tending = asyncio.create_task(_tend(ledger, commits, guard.tend, snapshotter.tend, Trimmer(store, ledger).tend))
        await stopping.wait()
        log.info("stopping")
        tending.cancel()
    await commits.synced()
    snapshotter.finish()


def _open_ledger(settings: Settings, store: Store, price_file: PriceFile | None) -> Ledger:
    ledger = start_ledger(store.recover(), settings.limits, partial(read_record, store.journal), now_ms())
    ledger.on_unbooked = UnbookedLog()
    session = Session(ledger, "serve")
    for note in price_file.notes if price_file else ():
        log.warning("%s: %s", settings.prices, note)
    load_starting_prices(session, price_file)
    if not ledger.state.token_keys:
        secret = tokens.new_secret()
        files.write_whole(store.directory.token_file, f"{secret}\n".encode())
        tokens.store_token(session, Token(name="gateway", role=ROLE_GATEWAY), secret)
    log.info(
        "opened %s at record %d: %d accounts, %d unsettled reservations, price version %d",
        settings.data,
        ledger.state.sequence,
        len(ledger.state.accounts),
        len(ledger.state.reservations),
        current_version(session),
    )
    return ledger


async def _tend(ledger: Ledger, commits: GroupCommit, *chores: Callable[[], None]) -> None:
    """Does what falls due even when no call arrives."""
    try:
        while True:
            more_is_due = upkeep.advance(ledger, now_ms(), None)
            commits.sync()
            for chore in chores:
                chore()
            await asyncio.sleep(0 if more_is_due else TEND_INTERVAL_S)
    except Exception as error:
        fail(error)
