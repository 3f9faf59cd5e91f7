"""Opens --listen, for an authority, a standby and a sidecar alike."""

import contextlib

from quotad.daemon.settings import Settings, StartError
from quotad.rpc import listeners
from quotad.store import files
from quotad.store.directory import DataDirectory


async def open_gateway_port(
    running: contextlib.AsyncExitStack, settings: Settings, service: listeners.Service, tls: listeners.Tls | None
) -> listeners.Listener:
    try:
        gateway = await listeners.start_listener(settings.listener, settings.listen, service, tls)
    except (OSError, ValueError) as error:
        raise StartError(str(error)) from error
    running.push_async_callback(gateway.close)
    return gateway


def publish_address(running: contextlib.AsyncExitStack, directory: DataDirectory, gateway: listeners.Listener) -> None:
    """Commands and tests take this file to mean that the daemon is up."""
    files.write_whole(directory.address_file, f"{gateway.address}\n{gateway.kind}\n".encode())
    running.callback(directory.address_file.unlink, missing_ok=True)
