"""Starting and stopping, on both listeners."""

import re
import socket
import stat
import sys
import tempfile
from pathlib import Path

import grpc
import pytest

from quotad.rpc.http2 import LibraryMissing
from quotad.rpc.listeners.address import parse_address
from tests.wire.harness import ECHO, TOKEN, WAIT_S, Served, eventually


def echoes(served):
    with served.channel() as channel:
        return channel.unary_unary(ECHO)(b"hi", metadata=TOKEN, timeout=WAIT_S) == b"hi"


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as directory:  # Shorter than tmp_path: a socket's path has about 100 bytes.
        yield Path(directory, "gateway.sock")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_port_zero_becomes_the_real_port(serve, kind, host):
    served = serve(f"{host}:0")
    assert re.fullmatch(rf"{host}:[1-9]\d+", served.address)
    assert served.listener.kind == kind
    assert echoes(served)


def test_ipv6(serve):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert echoes(serve("[::1]:0"))


@pytest.mark.parametrize(
    "address", ["", "8080", ":8080", "127.0.0.1", "127.0.0.1:65536", "::1:80", "unix:", "http://a:1"]
)
def test_a_bad_address_is_named(serve, address):
    with pytest.raises(ValueError, match=re.escape(repr(address))):
        serve(address)


@pytest.mark.parametrize(
    ("address", "local"),
    [
        ("127.0.0.1:1", True),
        ("localhost:1", True),
        ("[::1]:1", True),
        ("unix:a", True),
        ("0.0.0.0:1", False),
        ("[::]:1", False),
    ],
)
def test_which_addresses_are_local(address, local):
    assert parse_address(address).is_local == local


def test_a_second_listener_cannot_share_a_port(serve, served):
    with pytest.raises(OSError, match=f"{served.address}: Address already in use"):
        serve(served.address)


def test_a_port_can_be_used_again_at_once(serve, served):
    assert echoes(served)
    served.close().result(WAIT_S)
    assert echoes(serve(served.address))


def test_a_unix_socket_is_the_owners_alone_and_is_removed(serve, socket_path):
    served = serve(f"unix:{socket_path}")
    assert stat.S_IMODE(socket_path.stat().st_mode) == 0o600
    assert echoes(served)
    served.close().result(WAIT_S)
    assert not socket_path.exists()


def test_a_unix_path_is_taken_literally(serve, socket_path):
    path = socket_path.with_name("a %41 é?#.sock")
    serve(f"unix:{path}")
    assert list(path.parent.iterdir()) == [path]


def test_a_unix_socket_left_by_a_crash_is_replaced_but_a_live_one_is_not(serve, socket_path):
    with socket.socket(socket.AF_UNIX) as crashed:
        crashed.bind(str(socket_path))
    served = serve(f"unix:{socket_path}")
    with pytest.raises(OSError, match="already in use"):
        serve(served.address)
    assert echoes(served)


def test_a_file_is_never_replaced_by_a_socket(serve, socket_path):
    socket_path.write_text("mine")
    with pytest.raises(OSError, match=re.escape(str(socket_path))):
        serve(f"unix:{socket_path}")
    assert socket_path.read_text() == "mine"


def test_closing_lets_a_running_call_finish(serve):
    served = serve(drain_s=WAIT_S, turn_s=60)
    served.syncing = False
    with served.channel() as channel:
        call = channel.unary_unary(ECHO).future(b"last", metadata=TOKEN)
        eventually(lambda: served.waiting)
        closing = served.close()
        with pytest.raises(TimeoutError):
            closing.result(0.1)
        served.sync()
        assert call.result(WAIT_S) == b"last"
        closing.result(WAIT_S)


def test_closing_is_bounded(served, channel):
    served.syncing = False
    call = channel.unary_unary(ECHO).future(b"stuck", metadata=TOKEN)
    eventually(lambda: served.waiting)
    served.close().result(WAIT_S)
    assert call.exception(WAIT_S).code() == grpc.StatusCode.UNAVAILABLE


def test_without_the_library_auto_falls_back_and_native_says_why(loop, probes, monkeypatch):
    class WithoutLibrary:
        def __getattr__(self, name):
            raise LibraryMissing("no such file")

    monkeypatch.setitem(sys.modules, "quotad.rpc.listeners.native.listener", WithoutLibrary())
    with pytest.raises(OSError, match="needs libnghttp2: no such file"):
        Served(loop, probes, "native")
    served = Served(loop, probes, "auto")
    assert (served.listener.kind, echoes(served)) == ("grpcio", True)
    served.close().result(WAIT_S)
