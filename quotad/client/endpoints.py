"""Where the daemons are, and the methods on a channel to one."""

import hashlib
import os
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass

from quotad.client.errors import QuotadError, Unavailable
from quotad.v1 import quota_pb2

DEFAULT_ADDRESS = "127.0.0.1:50051"
# A daemon that is frozen or cut off gives no error, so an attempt must end in time to try the next address.
LONGEST_ATTEMPT_S = 2.0
FIRST_PAUSE_S = 0.01
LONGEST_PAUSE_S = 0.2
RETRIES_PER_S = 2000  # Of all the calls that are waiting, so that an outage does not take the gateway's CPU.

# By verb, which is the name in snake case.
_METHODS = {
    re.sub(r"\B(?=[A-Z])", "_", method.name).lower(): method
    for method in quota_pb2.DESCRIPTOR.services_by_name["QuotaService"].methods
}
READS = frozenset(_METHODS.keys() - quota_pb2.Operation.DESCRIPTOR.fields_by_name.keys())  # No Batch carries these.
_CHANNEL_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),  # $http_proxy is set for reaching providers, and must not see the token.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.max_receive_message_length", -1),
]


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. `Tls()` trusts the public CAs, and `cert` with `key` is for mutual TLS."""

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None
    server_name: str | None = None  # The name in the daemon's certificate, if it is not the address's host.

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.cert) != bool(self.key):
            raise ValueError("mutual TLS needs both a cert and a key")
        files = (Path(path).read_bytes() if path else None for path in (self.ca, self.key, self.cert))
        return grpc.ssl_channel_credentials(*files)


class Endpoints:
    """A client's addresses, and which of them answered last."""

    def __init__(
        self,
        addresses: str | Sequence[str] | None,
        token: str | None,
        token_file: str | Path | None,
        tls: Tls | None,
        timeout_s: float,
    ) -> None:
        if not timeout_s > 0:
            raise ValueError("timeout_s must be above zero")
        self.addresses = _read_addresses(addresses)
        token = _read_token(token, token_file)
        self.headers = (("authorization", f"Bearer {token}"),)
        self.token_digest = hashlib.sha256(f"spool:{token}".encode()).hexdigest()[:16]
        self.last_failure = Unavailable("it did not reply")
        self.timeout_s = timeout_s
        self.attempt_s = min(LONGEST_ATTEMPT_S, timeout_s / len(self.addresses))
        self.current = 0
        tls = tls or _tls_from_environment()
        self._credentials = tls.credentials() if tls else None
        self._server_name = tls.server_name if tls else None

    def note(self, error: QuotadError, index: int) -> QuotadError:
        """Calls that fail together move on by one address. An overloaded daemon is the active one, so they stay."""
        if isinstance(error, Unavailable):
            self.last_failure = error
            if self.current == index and error.reason != "OVERLOADED":
                self.current = (index + 1) % len(self.addresses)
        return error

    def pause_s(self, failure: QuotadError, failures: int, waiting: int) -> float:
        """Before a retry: none while there is an address to try, and longer each time round them all."""
        rounds, position = divmod(failures, len(self.addresses))
        if failure.reason == "OVERLOADED":
            pause_s = failure.retry_after_s or LONGEST_PAUSE_S
        elif position:
            return 0
        else:
            pause_s = min(FIRST_PAUSE_S * 2 ** min(rounds - 1, 20), max(LONGEST_PAUSE_S, waiting / RETRIES_PER_S))
        return pause_s * random.uniform(1, 1.5)

    def open_channels(self, api: Any) -> list[Any]:
        """`api` is grpc or grpc.aio. A channel connects when it is first used."""
        return [self._open_channel(api, address) for address in self.addresses]

    def _open_channel(self, api: Any, address: str) -> Any:
        name = self._server_name or ("localhost" if address.startswith("unix:") else None)
        options = [*_CHANNEL_OPTIONS, ("grpc.default_authority", name)] if name else _CHANNEL_OPTIONS
        if self._credentials:
            return api.secure_channel(address, self._credentials, options)
        return api.insecure_channel(address, options)


def methods_of(channel: Any) -> dict[str, Any]:
    """Each takes a serialised request."""
    return {
        verb: channel.unary_unary(
            f"/quotad.v1.QuotaService/{method.name}",
            None,
            GetMessageClass(method.output_type).FromString,
            _registered_method=True,
        )
        for verb, method in _METHODS.items()
    }


def _read_addresses(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        given = os.environ.get("QUOTAD_ADDRESS", DEFAULT_ADDRESS)
    addresses = [address.strip() for address in (given.split(",") if isinstance(given, str) else given)]
    for address in addresses or [""]:
        if not re.fullmatch(r"unix:.+|[^/\s]+:\d+", address):
            raise ValueError(f"an address is HOST:PORT or unix:PATH, not {address!r}")
    return addresses


def _read_token(token: str | None, file: str | Path | None) -> str:
    if token is None and file is None:
        token, file = os.environ.get("QUOTAD_TOKEN"), os.environ.get("QUOTAD_TOKEN_FILE")
    token = (token or (Path(file).read_text("utf-8-sig") if file else "")).strip()
    if not token:
        raise ValueError("no token: give token or token_file, or set QUOTAD_TOKEN or QUOTAD_TOKEN_FILE")
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError("a token is one word of printable ASCII")
    return token


def _tls_from_environment() -> Tls | None:
    """Not QUOTAD_TLS_CERT and QUOTAD_TLS_KEY, which are the daemon's own."""
    given = [os.environ.get(f"QUOTAD_CLIENT_{name}") for name in ("CA", "CERT", "KEY", "SERVER_NAME")]
    return Tls(*given) if any(given) else None
