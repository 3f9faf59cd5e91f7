"""The authority's life: recover, listen, tend, and stop."""

import asyncio
import contextlib
import gc
import logging
import signal
from functools import partial

import uvloop

from quotad.admin.starting import start_ledger
from quotad.clock import now_ms
from quotad.daemon.exposure import checked_tls
from quotad.daemon.gateway_port import publish_address
from quotad.daemon.housekeeper import Housekeeper
from quotad.daemon.periodic import fail, tend
from quotad.daemon.services import prepare_ledger, start_services
from quotad.daemon.settings import Settings, StartError
from quotad.importers.prices.files import PriceFile, PriceFileError, read_prices
from quotad.rpc import listeners
from quotad.rpc.auth import Door
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.group_commit import GroupCommit
from quotad.store.journal import read_record
from quotad.store.location import check_driver
from quotad.store.snapshotter import Snapshotter
from quotad.store.space import DiskGuard
from quotad.store.store import Store

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Runs until SIGTERM or SIGINT."""
    tls = checked_tls(settings, settings.listen, *filter(None, [settings.admin_listen]))
    try:
        price_file = read_prices(settings.prices, settings.exchange) if settings.prices else None
        if settings.store:
            check_driver()
            from quotad.daemon.standby import serve_on_postgres

            serve_on_postgres(settings, settings.store, price_file, tls)
        else:
            with contextlib.closing(Store(DataDirectory(settings.data))) as store:
                uvloop.run(_run(settings, store, price_file, tls))
    except (OSError, PriceFileError, StoreError) as error:
        raise StartError(str(error)) from error


async def _run(settings: Settings, store: Store, price_file: PriceFile | None, tls: listeners.Tls | None) -> None:
    store.directory.address_file.unlink(missing_ok=True)
    state = store.recover()
    if state.node:
        raise StartError(f"{settings.data} is a sidecar's data directory, so it needs --upstream")
    ledger = start_ledger(state, settings.limits, partial(read_record, store.journal), now_ms())
    commits = GroupCommit(ledger, store.journal, fail)
    if not store.journal.last:
        commits.sync()  # Before the token's file, so that a journal with no records beside one is known to be damaged.
    prepare_ledger(settings, ledger, price_file)
    guard = DiskGuard(store.directory, ledger, settings.min_free_mb << 20)
    snapshotter = Snapshotter(store, state, settings.snapshot_every, guard.ample_bytes)
    stopping = asyncio.Event()
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop_signal, stopping.set)

    async with contextlib.AsyncExitStack() as running:
        services = await start_services(running, settings, store, ledger, commits, Door(state), fail, tls)
        commits.sync()  # Here, so that a disk that cannot be written refuses the start.
        gc.freeze()  # What was loaded stays, so the collector need not walk it again.
        publish_address(running, store.directory, services.gateway)
        services.announce()
        services.watched.watch_disk(guard.forecast)
        housekeeper = Housekeeper(settings, store, ledger, expirable_through=services.in_history)
        running.callback(housekeeper.close)
        take_snapshots = partial(snapshotter.tend, commits.sync)

        def tend_sidecars() -> None:
            services.authority.has_room_for_reports = not guard.is_spent
            services.authority.tend(now_ms())

        chores = guard.tend, take_snapshots, housekeeper.tend, tend_sidecars
        tending = asyncio.create_task(tend(ledger, commits, *chores))
        await stopping.wait()
        log.info("stopping")
        services.watched.unready = "stopping"
        tending.cancel()
        services.authority.stop()
    commits.sync()
    snapshotter.finish()
