"""A grpc.aio server with the same addresses, TLS and limits as the native listener."""

from collections.abc import Sequence

import grpc

from quotad.rpc.listeners.address import Address, owner_only
from quotad.rpc.listeners.service import WireLimits
from quotad.rpc.listeners.tls import CredentialFiles, Tls

UNREAD_BYTES = 16 << 10


def bind_grpcio_server(
    address: Address, tls: Tls | None, limits: WireLimits, interceptors: Sequence[grpc.aio.ServerInterceptor] = ()
) -> tuple[grpc.aio.Server, Address]:
    """Returns the server, for the caller to add services to and start, and its address with the real port."""
    credentials = _reloading_credentials(CredentialFiles(tls)) if tls else None
    # grpcio does not say why it cannot bind, and would take over a Unix socket that is in use.
    address.listen()[0].close()
    server = grpc.aio.server(options=_options(limits), interceptors=interceptors)
    try:
        with owner_only():
            if credentials:
                port = server.add_secure_port(address.grpcio_form, credentials)
            else:
                port = server.add_insecure_port(address.grpcio_form)
    except RuntimeError as error:
        raise OSError(f"cannot listen on {address}: {error}") from error
    return server, address.with_port(port)


def _options(limits: WireLimits) -> list[tuple[str, int]]:
    most_calls = limits.streams * 256
    return [
        ("grpc.so_reuseport", 0),  # By default a second daemon would share the port, and half the calls.
        ("grpc.max_receive_message_length", limits.message_bytes),
        # By default it takes in megabytes of each request before the handler has seen the token.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", UNREAD_BYTES),
        ("grpc.max_metadata_size", limits.header_bytes),
        ("grpc.absolute_max_metadata_size", limits.header_bytes),
        ("grpc.max_concurrent_streams", limits.streams),
        ("grpc.http.overload_protection", 0),  # It counts finished calls that Python has yet to free, and refuses more.
        ("grpc.max_allowed_incoming_connections", limits.connections),
        ("grpc.server.max_pending_requests", most_calls),  # By default it cancels calls at random past 1,000.
        ("grpc.server.max_pending_requests_hard_limit", most_calls),
        ("grpc.server_handshake_timeout_ms", round(limits.handshake_s * 1000)),
        ("grpc.max_connection_idle_ms", round(limits.idle_s * 1000)),
        ("grpc.http2.max_ping_strikes", 0),
    ]


def _reloading_credentials(files: CredentialFiles) -> grpc.ServerCredentials:
    in_use = files.current().pems

    def configuration() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(in_use.key, in_use.certificate)], in_use.client_ca)

    def if_changed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal in_use
        previous, in_use = in_use, files.current().pems
        return None if in_use is previous else configuration()

    return grpc.dynamic_ssl_server_credentials(
        configuration(),
        if_changed,  # type: ignore[arg-type]
        require_client_authentication=in_use.client_ca is not None,
    )
