"""Opens --http."""

import contextlib
import logging

from quotad.daemon.settings import DEFAULT_HTTP, Settings, StartError
from quotad.ledger.ledger import Ledger
from quotad.monitoring.watched import Watched
from quotad.rpc.connect.api import Api
from quotad.rpc.listeners import Tls
from quotad.rpc.listeners.address import parse_address
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.group_commit import GroupCommit

log = logging.getLogger(__name__)


async def start_http(
    running: contextlib.AsyncExitStack,
    settings: Settings,
    directory: DataDirectory,
    ledger: Ledger,
    commits: GroupCommit,
    tls: Tls | None,
    api: Api,
) -> Watched:
    """The port says that the daemon is starting until `unready` is cleared in what this returns."""
    watched = Watched(ledger, directory, commits.synced, settings.limits.max_reservations)
    directory.http_address_file.unlink(missing_ok=True)
    if settings.http.address == "off":
        return watched
    from quotad.monitoring.routes import Routes
    from quotad.rpc.http1.server import HttpServer

    try:
        listening, address = parse_address(settings.http.address or DEFAULT_HTTP).listen()
    except OSError as error:
        if settings.http.address:
            raise StartError(str(error)) from error
        # A port that nobody asked for is no reason to stop billing.
        log.warning("there is no console, HTTP API or /metrics: %s. Choose a port with --http", error)
        return watched
    running.callback(address.release)
    routes = running.enter_context(contextlib.closing(Routes(watched, api, settings.http.public_pricing)))
    running.push_async_callback(HttpServer(listening, tls, routes).close)
    url = f"{'https' if tls else 'http'}://{address}"
    files.write_whole(directory.http_address_file, f"{url}\n".encode())
    running.callback(directory.http_address_file.unlink, missing_ok=True)
    log.info("the HTTP port is %s", url)
    return watched
