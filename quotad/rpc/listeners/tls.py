"""A listener's certificate, key and client CA, read again whenever they change."""

import codecs
import logging
import ssl
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tls:
    """PEM files. With `client_ca`, every client must show a certificate that it signed."""

    certificate: Path
    key: Path
    client_ca: Path | None = None


class Pems(NamedTuple):
    certificate: bytes
    key: bytes
    client_ca: bytes | None


class Credentials(NamedTuple):
    pems: Pems
    context: ssl.SSLContext


class CredentialFiles:
    def __init__(self, tls: Tls) -> None:
        self._tls = tls
        self._lock = threading.Lock()  # grpcio asks from its own threads.
        self._last_problem = ""
        self._last_tried = _read(tls)
        self._good = _load(tls, self._last_tried)

    def current(self) -> Credentials:
        """Called for each new connection. Files that cannot be used leave the last good ones in force."""
        with self._lock:
            try:
                pems = _read(self._tls)
                if pems != self._last_tried:
                    self._last_tried = pems
                    self._good = _load(self._tls, pems)
                    self._last_problem = ""
                    log.info("reloaded the TLS certificate %s", self._tls.certificate)
            except ValueError as error:
                if str(error) != self._last_problem:
                    self._last_problem = str(error)
                    log.warning("keeping the previous TLS certificate: %s", error)
            return self._good


def _read(tls: Tls) -> Pems:
    return Pems(_read_pem(tls.certificate), _read_pem(tls.key), _read_pem(tls.client_ca) if tls.client_ca else None)


def _read_pem(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise ValueError(f"cannot read the TLS file {path}: {error.strerror}") from error


def _load(tls: Tls, pems: Pems) -> Credentials:
    def refuse_password() -> str:
        raise ValueError(f"the TLS key {tls.key} is encrypted: give one with no password")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_ciphers("ECDHE+AESGCM:ECDHE+CHACHA20")  # What HTTP/2 allows of TLS 1.2.
    context.set_alpn_protocols(["h2"])
    try:
        context.load_cert_chain(tls.certificate, tls.key, refuse_password)
    except OSError as error:
        raise ValueError(f"{tls.certificate} and {tls.key} are not a PEM certificate and its key: {error}") from error
    if tls.client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(tls.client_ca)
        except OSError as error:
            raise ValueError(f"{tls.client_ca} holds no PEM certificate: {error}") from error
    if _read(tls) != pems:  # The ssl module read the files for itself, so it may have checked other bytes.
        raise ValueError(f"{tls.certificate} or its key changed while being read")
    return Credentials(pems, context)
