"""The CLI's connection to a running daemon."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from quotad.cli._output import printable
from quotad.store.directory import DataDirectory

if TYPE_CHECKING:
    from quotad.v1.admin_pb2_grpc import AdminServiceStub


class NoDaemon(click.ClickException):
    """Nothing is serving the data directory."""


@contextlib.contextmanager
def admin_service(data: Path) -> Iterator["AdminServiceStub"]:
    """Turns a refusal, or a daemon that is not there, into the command's error message."""
    import grpc

    from quotad.v1.admin_pb2_grpc import AdminServiceStub

    directory = DataDirectory(data)
    options = [("grpc.max_receive_message_length", -1), ("grpc.default_authority", "localhost")]
    with grpc.insecure_channel(directory.admin_target, options) as channel:
        try:
            yield AdminServiceStub(channel)
        except grpc.RpcError as error:
            details = error.details() or ""
            if error.code() != grpc.StatusCode.UNAVAILABLE or error.trailing_metadata():
                raise click.ClickException(printable(details)) from None
            if "Permission denied" in details:
                raise click.ClickException(f"only the daemon's own user may administer {data}") from None
            raise NoDaemon(f"no daemon is answering in {data}. Start one with `quotad serve`, or set --data.") from None
