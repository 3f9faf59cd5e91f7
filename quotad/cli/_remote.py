"""A channel to an admin port, which sends a token with every call."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import grpc

_LOOPBACK = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\]):[0-9]+|unix:.+")


@dataclass(frozen=True)
class Remote:
    admin: str
    admin_token_file: Path | None
    admin_ca: Path | None
    admin_cert: Path | None

    def channel(self, options: Sequence[tuple[str, Any]]) -> grpc.Channel:
        """The token never leaves the machine in the clear."""
        if self.admin_token_file is None:
            raise click.UsageError("--admin needs --admin-token-file")
        token = _read(self.admin_token_file).strip()
        if not re.fullmatch(rb"[!-~]+", token):
            raise click.ClickException(f"{self.admin_token_file} must hold one token, and nothing else")
        if _LOOPBACK.fullmatch(self.admin) and not (self.admin_ca or self.admin_cert):
            channel = grpc.insecure_channel(self.admin, [*options, ("grpc.enable_http_proxy", 0)])
        else:
            identity = _read(self.admin_cert) if self.admin_cert else None
            trusted = _read(self.admin_ca) if self.admin_ca else None
            credentials = grpc.ssl_channel_credentials(trusted, identity, identity)
            channel = grpc.secure_channel(self.admin, credentials, options)
        return grpc.intercept_channel(channel, _WithToken(token.decode()))


class _WithToken(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def __init__(self, token: str) -> None:
        self._metadata = [("authorization", f"Bearer {token}")]

    def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        return continuation(client_call_details._replace(metadata=self._metadata), request)

    intercept_unary_stream = intercept_unary_unary


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise click.ClickException(f"cannot read {path}: {error.strerror}") from None
