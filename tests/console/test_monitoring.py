"""Metrics, health, logs, and the HTTP port itself."""

import contextlib
import json
import re
import shutil
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme

from quotad.rpc.listeners.open_files import http_connections
from quotad.v1 import quota_pb2
from tests.support.calls import eventually, reserve
from tests.support.daemon import refusal_of, run_cli, running
from tests.support.fleet import fleet_in, lease
from tests.support.web import HTTP, fetch, new_token, scrape, url_of

ROOT = Path(__file__).parents[2]
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def connect(daemon):
    where = urlsplit(url_of(daemon))
    return socket.create_connection((where.hostname, where.port), 60)


@pytest.mark.parametrize("listener", ["native", "grpcio"])
def test_a_daemon_with_no_history_counts_each_call_once(listener):
    with running(*HTTP, "--listener", listener) as daemon:
        token = new_token(daemon)
        before = scrape(daemon, token)
        good = {"account": daemon.create("alice", 10_000), "model": "gpt-4o", "estimate": {"input_tokens": 100}}
        hold = daemon.quota.Reserve(quota_pb2.ReserveRequest(**good))
        daemon.quota.Commit(quota_pb2.CommitRequest(reservation_id=hold.reservation_id, usage={"input_tokens": 9}))
        daemon.quota.Batch(quota_pb2.BatchRequest(operations=[{"reserve": good}, {"reserve": good | {"model": "x"}}]))
        refusal_of(daemon.quota.Reserve, quota_pb2.ReserveRequest(**good | {"model": "y"}))
        refusal_of(daemon.quota.Reserve, quota_pb2.ReserveRequest(**good), metadata=[("authorization", "Bearer no")])
        unbooked = refusal_of(daemon.quota.Commit, quota_pb2.CommitRequest(reservation_id="none", usage={}))
        daemon.cli("account", "show", "nobody", status=1)

        after = scrape(daemon, token)
        assert after.keys() == before.keys()
        assert {
            name: value for name, value in after.items() if re.match("quotad_.*_(total|count)", name) and value
        } == {
            "quotad_operations_total reserve": 2,
            "quotad_operations_total commit": 1,
            "quotad_refusals_total UNKNOWN_MODEL": 2,
            "quotad_refusals_total INVALID_TOKEN": 1,
            f"quotad_refusals_total {unbooked.reason}": 1,
            "quotad_unbooked_commits_total": 1,
            "quotad_call_duration_seconds_count": 6,
        }
        assert after["quotad_call_duration_seconds_sum"] > 0
        assert (after["quotad_reservations"], after["quotad_accounts"], after["quotad_ready"]) == (1, 1, 1)
        assert [fetch(daemon, path).status for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]


def test_a_full_disk_shows_in_readiness_and_metrics():
    with running(*HTTP, "--min-free-mb", 2**31 - 1) as daemon:
        eventually(lambda: "disk is nearly full" in fetch(daemon, "/readyz").text)
        assert scrape(daemon, new_token(daemon))["quotad_admitting"] == 0


def test_a_sidecar_tells_how_it_stands(tmp_path):
    with fleet_in(tmp_path, *HTTP, "--history", "eager") as fleet:
        token = new_token(fleet.authority)
        sidecar = fleet.sidecar("edge", *HTTP, "--drain-time", "1m")
        batch = quota_pb2.BatchRequest(operations=[{"reserve": reserve(fleet.authority.create("alice", 10**9), 1)}])
        assert sidecar.quota.Batch(batch).results[0].HasField("reserve")
        lease(sidecar, "alice")
        sidecar.quota.Reserve(reserve("alice", 1))
        figures = scrape(sidecar, token)
        assert figures["quotad_upstream_connected"] == 1 and figures["quotad_operations_total reserve"] > 0
        assert not [name for name, count in figures.items() if name.startswith("quotad_refusals") and count]
        assert figures["process_resident_memory_bytes"] < 80e6
        assert fetch(sidecar, "/").status == 404

        fleet.link.cut()
        eventually(lambda: scrape(sidecar, token)["quotad_upstream_connected"] == 0)
        assert fetch(sidecar, "/readyz").status == 200
        sidecar.process.terminate()
        eventually(lambda: fetch(sidecar, "/readyz")[::2] == (503, "draining\n"))
        assert fetch(sidecar, "/healthz").status == 200


@needs_promtool
def test_promtool_accepts_the_metrics_and_the_rules(daemon, viewer):
    eventually(lambda: scrape(daemon, viewer).get("quotad_history_lag_records") == 0)
    text = fetch(daemon, "/metrics", viewer).text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    subprocess.run(["promtool", "test", "rules", ROOT / "deploy/alerts_test.yml"], check=True)
    served = set(re.findall(r"# TYPE (quotad_\w+)", text))
    assert served <= set(re.findall(r"quotad_\w+", (ROOT / "docs/operate/running.md").read_text()))
    used = set(re.findall(r"(quotad_\w+?)(?:_bucket)?\b", (ROOT / "deploy/alerts.yml").read_text()))
    assert used - served <= {"quotad_upstream_connected"}


def test_the_port_refuses_what_it_does_not_serve(daemon):
    assert fetch(daemon, "/api/log", method="POST").status == 405
    assert fetch(daemon, "/static/../app.py").status == 404
    assert fetch(daemon, "/healthz", headers={"Padding": "x" * 17_000}).status == 431
    head = fetch(daemon, "/", method="HEAD")
    assert (head.status, head.text) == (200, "") and "default-src 'none'" in head.headers["Content-Security-Policy"]
    with connect(daemon) as raw:
        raw.sendall(b"\x16\x03\x01 not HTTP\r\n\r\n")
        assert raw.recv(12) == b"HTTP/1.1 400"


def test_idle_connections_make_way_for_a_health_check(daemon):
    with contextlib.ExitStack() as opened:
        idle = [opened.enter_context(connect(daemon)) for _ in range(http_connections() + 5)]
        assert fetch(daemon, "/healthz").status == 200
        assert idle[0].recv(1) == b""
        idle[-1].sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert idle[-1].recv(12) == b"HTTP/1.1 200"


def test_beyond_loopback_the_port_needs_tls(tmp_path):
    refused = run_cli("serve", "--data", tmp_path / "data", "--http", "0.0.0.0:0", status=1)
    assert "beyond loopback" in refused.stderr and not (tmp_path / "data").exists()


def test_a_port_that_is_taken_is_named(daemon, tmp_path):
    taken = urlsplit(url_of(daemon)).netloc
    assert taken in run_cli("serve", "--data", tmp_path, "--listen", "127.0.0.1:0", "--http", taken, status=1).stderr


def test_the_port_shares_the_daemons_tls(tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    with running(*HTTP, "--tls-cert", pem, "--tls-key", pem, "--tls-client-ca", tmp_path / "ca.pem") as daemon:
        for stranger in (None, context):
            with pytest.raises(OSError):
                fetch(daemon, "/healthz", context=stranger)
        authority.issue_cert("monitor").configure_cert(context)
        assert fetch(daemon, "/healthz", context=context).text == "ok\n"
        assert "Traceback" not in daemon.log.read_text()


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_the_log_has_a_line_for_each_event_and_no_token(log_format):
    with running("--log-format", log_format) as daemon:
        sent = f"{daemon.token}\nforged\x1b[2J"
        refusal_of(daemon.quota.Commit, quota_pb2.CommitRequest(reservation_id=sent, usage={}))
        text = daemon.log.read_text()
    assert "qd_[redacted]" in text and daemon.token not in text and "\nforged" not in text and "\x1b" not in text
    if log_format == "json":
        last = [json.loads(line) for line in text.splitlines()][-1]
        assert (last["level"], last["event"][:16], len(last["values"])) == ("WARNING", "a Commit of %.80", 2)
