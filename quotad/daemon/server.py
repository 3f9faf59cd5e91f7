"""The daemon's life: recover, listen, tend, and stop."""

import asyncio
import contextlib
import gc
import logging
import signal
from functools import partial

import uvloop

from quotad.daemon.admin_ports import start_admin_port, start_admin_socket, start_viewer_socket
from quotad.daemon.exposure import checked_tls
from quotad.daemon.history_child import start_history
from quotad.daemon.http_port import start_http
from quotad.daemon.logs import UnbookedLog
from quotad.daemon.settings import Settings, StartError
from quotad.daemon.starting_prices import load_starting_prices
from quotad.daemon.tending import fail, tend
from quotad.ledger.admin import tokens
from quotad.ledger.admin.prices import current_version
from quotad.ledger.admin.session import Session
from quotad.ledger.admin.starting import start_ledger
from quotad.ledger.ledger import Ledger
from quotad.pricing.files import PriceFile, PriceFileError, read_prices
from quotad.rpc import listeners
from quotad.rpc.admin_service import AdminService
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.link_service import link_handlers
from quotad.rpc.quota_service import now_ms, quota_handlers
from quotad.sidecar.authority import Authority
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


def serve(settings: Settings) -> None:
    """Runs until SIGTERM or SIGINT."""
    tls = checked_tls(settings, settings.listen, *filter(None, [settings.admin_listen]))
    try:
        price_file = read_prices(settings.prices) if settings.prices else None
        with contextlib.closing(Store(DataDirectory(settings.data))) as store:
            uvloop.run(_run(settings, store, price_file, tls))
    except (OSError, PriceFileError, StoreError) as error:
        raise StartError(str(error)) from error


async def _run(settings: Settings, store: Store, price_file: PriceFile | None, tls: listeners.Tls | None) -> None:
    directory = store.directory
    directory.address_file.unlink(missing_ok=True)
    ledger = _open_ledger(settings, store, price_file)
    commits = GroupCommit(ledger, store.journal, fail)
    guard = DiskGuard(store, ledger, settings.min_free_mb << 20)
    snapshotter = Snapshotter(store, ledger.state, settings.snapshot_every, guard.ample_bytes)
    authority = Authority(ledger, settings.lease_ms)
    stopping = asyncio.Event()
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, stopping.set)

    async with contextlib.AsyncExitStack() as running:
        history = start_history(running, settings, directory, ledger, commits)
        handlers = quota_handlers(ledger)
        handlers |= link_handlers(authority, handlers)
        service = listeners.Service(handlers, TokenAuthenticator(ledger.state), commits.after_sync, fail)
        try:
            watched = await start_http(running, settings, directory, ledger, commits, tls)
            gateway = await listeners.start_listener(settings.listener, settings.listen, service, tls)
            running.push_async_callback(gateway.close)
            admin = AdminService(ledger, store.journal, commits, fail, history, authority)
            await start_admin_socket(running, admin, directory)
            if history and settings.http.address != "off":
                await start_viewer_socket(running, admin, directory)
                watched.watch_history(history)
            if settings.admin_listen:
                await start_admin_port(running, admin, settings.admin_listen, tls)
        except (OSError, ValueError) as error:
            raise StartError(str(error)) from error
        await commits.synced()
        gc.freeze()  # What was loaded stays, so the collector need not walk it again.
        files.write_whole(directory.address_file, f"{gateway.address}\n{gateway.kind}\n".encode())
        running.callback(directory.address_file.unlink, missing_ok=True)
        watched.unready = ""
        log.info(
            "serving on %s with the %s listener; the token is in %s",
            gateway.address,
            gateway.kind,
            directory.token_file,
        )
        chores = guard.tend, snapshotter.tend, Trimmer(store, ledger).tend, lambda: authority.tend(now_ms())
        tending = asyncio.create_task(tend(ledger, commits, *chores))
        await stopping.wait()
        log.info("stopping")
        watched.unready = "stopping"
        tending.cancel()
        authority.stop()
    await commits.synced()
    snapshotter.finish()


def _open_ledger(settings: Settings, store: Store, price_file: PriceFile | None) -> Ledger:
    state = store.recover()
    if state.node:
        raise StartError(f"{settings.data} is a sidecar's data directory, so it needs --upstream")
    ledger = start_ledger(state, settings.limits, partial(read_record, store.journal), now_ms())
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
