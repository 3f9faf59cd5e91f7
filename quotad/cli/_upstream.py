"""The flags of `quotad serve` that make it a sidecar."""

import functools
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from quotad.cli._options import option
from quotad.cli._values import Duration
from quotad.daemon.settings import UpstreamSettings

_FILE = click.Path(dir_okay=False, path_type=Path)
_OPTIONS = (
    option("--upstream", multiple=True, metavar="ADDR", help="Be a sidecar of this authority. Repeat it for standbys."),
    option("--upstream-token-file", type=_FILE, help="With --upstream: a token with the role node."),
    option("--upstream-ca", type=_FILE, help="Trust these PEM certificates for the authority, and not the usual ones."),
    option("--upstream-cert", type=_FILE, help="For mutual TLS: this node's PEM certificate chain."),
    option("--upstream-key", type=_FILE, help="That certificate's PEM key."),
    option("--upstream-plaintext", is_flag=True, help="Reach an authority beyond loopback without TLS."),
    option("--node-name", help="How `quotad node` shows this sidecar.  [default: the host's name]"),
    option("--drain-time", type=Duration(), default="15s", help="How long a stopping sidecar waits for open holds."),
)
_ONLY_AT_THE_AUTHORITY = ("prices", "admin_listen", "lease_ms", "store", "public_pricing")


def upstream_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command one argument, `upstream`, in place of them all."""

    @functools.wraps(command)
    def gathering(upstream: tuple[str, ...], upstream_token_file: Path | None, **values: Any) -> None:
        link = {name: values.pop(f"upstream_{name}") for name in ("ca", "cert", "key", "plaintext")}
        name, drain_ms = values.pop("node_name"), values.pop("drain_time")
        settings = None
        if upstream and upstream_token_file:
            _refuse_authority_flags(click.get_current_context())
            settings = UpstreamSettings(upstream, upstream_token_file, name or socket.gethostname(), drain_ms, **link)
        elif upstream:
            raise click.UsageError("--upstream needs --upstream-token-file: `quotad token create NAME --role node`")
        elif upstream_token_file or any(link.values()):
            raise click.UsageError("the --upstream-* options need --upstream")
        command(upstream=settings, **values)

    for add_option in reversed(_OPTIONS):
        add_option(gathering)
    return gathering


def _refuse_authority_flags(context: click.Context) -> None:
    for param in context.command.params:
        if param.name in _ONLY_AT_THE_AUTHORITY and context.get_parameter_source(param.name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"{param.opts[0]} is for the authority, and cannot go with --upstream")
