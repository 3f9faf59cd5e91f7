"""TLS and mutual TLS, on both listeners."""

import codecs
import re
import ssl

import grpc
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from quotad.rpc.listeners import Tls
from tests.wire.harness import ECHO, TOKEN, WAIT_S
from tests.wire.raw_client import dial, wait_until_closed

AUTHORITY, OTHER_AUTHORITY = trustme.CA(), trustme.CA()


def issue(authority, tls):
    leaf = authority.issue_cert("127.0.0.1")
    leaf.cert_chain_pems[0].write_to_path(tls.certificate)
    leaf.private_key_pem.write_to_path(tls.key)


def credentials(trusted, signer=None):
    if signer is None:
        return grpc.ssl_channel_credentials(trusted.cert_pem.bytes())
    leaf = signer.issue_cert("gateway.example")
    return grpc.ssl_channel_credentials(
        trusted.cert_pem.bytes(), leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes()
    )


def connects(served, credentials, message=b"hi"):
    with served.channel(credentials) as channel:
        try:
            return channel.unary_unary(ECHO)(message, metadata=TOKEN, timeout=WAIT_S) == message
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.UNAVAILABLE
            return False


@pytest.fixture
def tls(tmp_path):
    files = Tls(tmp_path / "cert.pem", tmp_path / "key.pem")
    issue(AUTHORITY, files)
    return files


@pytest.fixture
def mutual(tls, tmp_path):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    return Tls(tls.certificate, tls.key, tmp_path / "ca.pem")


def test_only_tls_is_spoken(serve, tls):
    served = serve(tls=tls)
    assert not connects(served, None)
    assert not connects(served, credentials(OTHER_AUTHORITY))
    assert connects(served, credentials(AUTHORITY), bytes(4_000_000))


def test_alpn_selects_h2(serve, tls):
    context = ssl.create_default_context(cadata=AUTHORITY.cert_pem.bytes().decode())
    context.set_alpn_protocols(["http/1.1", "h2"])
    with context.wrap_socket(dial(serve(tls=tls).address), server_hostname="127.0.0.1") as connection:
        assert connection.selected_alpn_protocol() == "h2"


def test_mutual_tls_needs_a_certificate_from_the_client_ca(serve, mutual):
    served = serve(tls=mutual)
    assert not connects(served, credentials(AUTHORITY))
    assert not connects(served, credentials(AUTHORITY, signer=OTHER_AUTHORITY))
    assert connects(served, credentials(AUTHORITY, signer=AUTHORITY))


def test_a_new_certificate_is_used_at_once_and_open_connections_stay(serve, tls):
    served = serve(tls=tls)
    with served.channel(credentials(AUTHORITY)) as channel:
        assert channel.unary_unary(ECHO)(b"old", metadata=TOKEN) == b"old"
        issue(OTHER_AUTHORITY, tls)
        assert connects(served, credentials(OTHER_AUTHORITY))
        assert not connects(served, credentials(AUTHORITY))
        assert channel.unary_unary(ECHO)(b"still", metadata=TOKEN) == b"still"


def test_a_new_client_ca_is_used_at_once(serve, mutual):
    served = serve(tls=mutual)
    OTHER_AUTHORITY.cert_pem.write_to_path(mutual.client_ca)
    assert not connects(served, credentials(AUTHORITY, signer=AUTHORITY))
    assert connects(served, credentials(AUTHORITY, signer=OTHER_AUTHORITY))


def encrypt_key(tls):
    key = serialization.load_pem_private_key(tls.key.read_bytes(), None)
    encryption = serialization.BestAvailableEncryption(b"secret")
    tls.key.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption))


DAMAGE = {
    "missing key": (lambda tls: tls.key.unlink(), "key.pem"),
    "another key": (lambda tls: AUTHORITY.private_key_pem.write_to_path(tls.key), "key.pem"),
    "encrypted key": (encrypt_key, "key.pem is encrypted"),
    "cut certificate": (lambda tls: tls.certificate.write_bytes(tls.certificate.read_bytes()[:200]), "cert.pem"),
    "empty client CA": (lambda tls: tls.client_ca.write_bytes(b""), "ca.pem"),
}


@pytest.mark.parametrize(("damage", "named"), DAMAGE.values(), ids=DAMAGE)
def test_bad_files_stop_a_start_but_not_a_running_listener(serve, mutual, caplog, damage, named):
    served = serve(tls=mutual)
    damage(mutual)
    with pytest.raises(ValueError, match=re.escape(named)):
        serve(tls=mutual)
    assert connects(served, credentials(AUTHORITY, signer=AUTHORITY))
    assert not connects(served, credentials(AUTHORITY))
    assert caplog.text.count("keeping the previous TLS certificate") == 1

    issue(OTHER_AUTHORITY, mutual)
    AUTHORITY.cert_pem.write_to_path(mutual.client_ca)
    assert connects(served, credentials(OTHER_AUTHORITY, signer=AUTHORITY))


def test_files_saved_on_windows_work(serve, mutual):
    for path in (mutual.certificate, mutual.key, mutual.client_ca):
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert connects(serve(tls=mutual), credentials(AUTHORITY, signer=AUTHORITY))


def test_a_handshake_that_never_comes_is_dropped(serve, tls):
    served = serve(tls=tls, handshake_s=0.5)
    with dial(served.address) as silent:
        wait_until_closed(silent)
    assert connects(served, credentials(AUTHORITY))
