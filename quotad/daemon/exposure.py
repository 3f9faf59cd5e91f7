"""Keeps tokens from crossing a network in the clear by accident."""

from quotad.daemon.settings import Settings, StartError
from quotad.rpc.listeners import Tls
from quotad.rpc.listeners.address import parse_address
from quotad.rpc.listeners.tls import CredentialFiles


def checked_tls(settings: Settings, *addresses: str) -> Tls | None:
    """The TLS to serve `addresses` and --http with. Call it first, to report a mistake before anything is touched."""
    if settings.http.address not in (None, "off"):
        addresses = (*addresses, str(settings.http.address))
    try:
        exposed = [address for address in addresses if not parse_address(address).is_local]
        if settings.tls_cert and settings.tls_key:
            tls = Tls(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
            CredentialFiles(tls)
            return tls
    except ValueError as error:
        raise StartError(str(error)) from error
    if settings.tls_cert or settings.tls_key or settings.tls_client_ca:
        raise StartError("TLS needs both --tls-cert and --tls-key")
    if exposed and not settings.allow_plaintext:
        raise StartError(
            f"{exposed[0]} is beyond loopback, where tokens would travel unencrypted: "
            "give --tls-cert and --tls-key, or --allow-plaintext if the network is already private"
        )
    return None
