"""AdminService over TCP, and the CLI as its client."""

import os
import re
import threading
from pathlib import Path

import grpc
import pytest
import trustme

from quotad.daemon.scratch import scratch_daemon
from tests.support.access import ADMIN_SERVICE, admin_address_of, unique
from tests.support.daemon import run_cli

SET_PRICES = "/quotad.v1.AdminService/SetPrices"


def remote_flags(client, site, tmp_path):
    (tmp_path / "token").write_text(f"\ufeff{client.secret}\r\n", "utf-8")
    return "--admin", site.admin_address, "--admin-token-file", tmp_path / "token"


def test_the_gateway_port_does_not_serve_it(site):
    with grpc.insecure_channel(site.daemon.address) as gateway, pytest.raises(grpc.RpcError) as caught:
        gateway.unary_unary(SET_PRICES)(b"", metadata=[("authorization", f"Bearer {site.admin.secret}")])
    assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_it_refuses_to_listen_beyond_loopback_in_the_clear(tmp_path):
    refused = run_cli("serve", "--data", tmp_path / "data", "--admin-listen", "0.0.0.0:0", status=1)
    assert "0.0.0.0:0 is beyond loopback" in refused.stderr
    assert not (tmp_path / "data").exists()


def test_a_caller_with_no_token_is_refused_without_waiting_for_its_request(site):
    answered = threading.Event()

    def withheld():
        answered.wait(30)
        yield b""

    with pytest.raises(grpc.RpcError) as caught:
        site.channels[ADMIN_SERVICE].stream_unary(SET_PRICES)(withheld(), timeout=20)
    answered.set()
    assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="there is no /proc")
def test_callers_with_no_token_cannot_fill_memory(site):
    def peak_mb():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{site.daemon.process.pid}/status").read_text())[1]) >> 10

    before, request = peak_mb(), bytes(4_000_000)
    for _ in range(4):
        calls = [site.channels[ADMIN_SERVICE].unary_unary(SET_PRICES).future(request, timeout=30) for _ in range(32)]
        assert {call.code() for call in calls} == {grpc.StatusCode.UNAUTHENTICATED}
    assert peak_mb() - before < 20


def test_a_request_that_is_too_large_or_malformed_is_refused_and_the_daemon_serves_on(site):
    with pytest.raises(grpc.RpcError) as caught:
        site.admin.SetPrices(document=bytes(5 << 20))
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    with pytest.raises(grpc.RpcError) as caught:
        metadata = [("authorization", f"Bearer {site.admin.secret}")]
        site.channels[ADMIN_SERVICE].unary_unary(SET_PRICES)(b"\xff", metadata=metadata)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert site.admin.GetPrices().document


def test_commands_reach_the_port_with_a_confined_token(site, tmp_path):
    top = site.admin.create(unique(), parent=site.admin.create(unique("hidden"), 77))
    remote = remote_flags(site.client("viewer", account=top), site, tmp_path)
    shown = run_cli(*remote, "account", "show", top).stdout
    assert "above this token's subtree" in shown and "hidden" not in shown
    assert run_cli(*remote, "alerts").stdout == ""
    assert "unit" in run_cli(*remote, "prices", "list", cwd=tmp_path).stdout
    assert 'the role "viewer" may not call Credit' in run_cli(*remote, "account", "credit", top, 5, status=1).stderr


def test_a_command_never_goes_to_another_daemon_than_the_one_meant(site, tmp_path):
    remote = remote_flags(site.admin, site, tmp_path)
    assert "not both" in run_cli(*remote, "token", "list", "--data", tmp_path, status=2).stderr
    assert "takes no --admin" in run_cli(*remote, "audit", status=2).stderr
    environment = {**os.environ, "QUOTAD_ADMIN": site.admin_address, "QUOTAD_ADMIN_TOKEN_FILE": str(remote[3])}
    assert "no daemon" in run_cli("token", "list", "--data", tmp_path, env=environment, status=1).stderr
    before = site.admin.ListAccounts(include_test=True)
    run_cli("bench", "--cycles", 5, "--accounts", 1, env=environment)
    assert site.admin.ListAccounts(include_test=True) == before


def test_it_has_the_same_mutual_tls_as_the_gateway_port(tmp_path):
    authority = trustme.CA()
    ca, server, client, token = (tmp_path / name for name in ("ca.pem", "server.pem", "client.pem", "token"))
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    authority.issue_cert("operator").private_key_and_cert_chain_pem.write_to_path(client)
    flags = ("--admin-listen", "127.0.0.1:0", "--tls-cert", server, "--tls-key", server, "--tls-client-ca", ca)
    with scratch_daemon(*map(str, flags)) as daemon:
        token.write_text(run_cli("token", "create", "ops", "--role", "admin", "--data", daemon.data).stdout)
        remote = ("--admin", admin_address_of(daemon), "--admin-token-file", token)
        assert "ops" in run_cli(*remote, "--admin-ca", ca, "--admin-cert", client, "token", "list").stdout
        for weaker in ((), ("--admin-ca", ca)):
            assert "cannot reach the admin port" in run_cli(*remote, *weaker, "token", "list", status=1).stderr
