"""HTTP/1.1 itself, the wait for the disk, and the port's share of the thread."""

import asyncio
import json
import re
import socket
import time
from urllib.parse import urlsplit

import pytest

from fuzz.scene import Scene
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.connect.api import ADMIN_CALLS_PER_TOKEN, Api
from quotad.rpc.connect.formats import envelope
from quotad.rpc.http1.messages import Request
from quotad.rpc.http1.ration import TURN_NS, Ration
from quotad.rpc.listeners import Service
from quotad.rpc.quota_service import quota_handlers
from tests.support.access import unique
from tests.support.calls import eventually
from tests.support.web import post, url_of

BALANCE = "QuotaService/GetBalance"


def dial(site):
    where = urlsplit(url_of(site.daemon))
    return socket.create_connection((where.hostname, where.port), timeout=20)


def request(method, token, body=b"{}", size=None, kind="json"):
    head = f"POST /quotad.v1.{method} HTTP/1.1\r\nAuthorization: Bearer {token}\r\nContent-Type: application/{kind}\r\n"
    return f"{head}Content-Length: {size or len(body)}\r\n\r\n".encode() + body


def test_pipelined_requests_are_answered_in_order_even_after_a_half_close(site):
    accounts = [site.admin.create(unique(), quota) for quota in range(1, 4)] * 100
    bodies = [json.dumps({"account": account}).encode() for account in accounts]
    with dial(site) as raw, raw.makefile("rb") as answers:
        raw.sendall(b"".join(request(BALANCE, site.daemon.token, body) for body in bodies))
        raw.shutdown(socket.SHUT_WR)
        assert re.findall(rb'"balance_quota":"(\d)"', answers.read()) == [b"1", b"2", b"3"] * 100


@pytest.mark.parametrize(("is_live", "size", "status"), [(False, 1 << 20, b"401"), (True, 5 << 20, b"413")])
def test_a_large_body_is_refused_before_it_has_arrived(site, is_live, size, status):
    with dial(site) as raw:
        raw.sendall(request(BALANCE, site.daemon.token if is_live else "qd_wrong", bytes(40_000), size))
        assert raw.recv(12) == b"HTTP/1.1 " + status


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /healthz HTTP/1.1\r\nEndless: " + b"x" * 40_000, b"431"),
        (b"GET /" + b"x" * 40_000, b"431"),
        (b"POST /healthz HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", b"400"),
    ],
    ids=["header", "target", "two lengths"],
)
def test_a_bad_head_is_refused(site, sent, status):
    with dial(site) as raw:
        raw.sendall(sent)
        assert raw.recv(12) == b"HTTP/1.1 " + status


def test_two_tokens_are_as_none(site):
    twice = f"{site.daemon.token}\r\nAuthorization: Bearer {site.daemon.token}"
    with dial(site) as raw:
        raw.sendall(request(BALANCE, twice))
        assert raw.recv(12) == b"HTTP/1.1 401"


def test_one_tokens_streams_are_limited_until_it_closes_them(site):
    viewer = site.client("viewer")
    streams = [dial(site) for _ in range(ADMIN_CALLS_PER_TOKEN)]
    for raw in streams:
        raw.sendall(request("AdminService/WatchAlerts", viewer.secret, envelope(b"{}"), kind="connect+json"))
        assert raw.recv(12) == b"HTTP/1.1 200"
    status, headers, _ = post(site.daemon, "ListNodes", viewer.secret)
    assert (status, headers["Retry-After"]) == (503, "1")
    assert post(site.daemon, "ListNodes", site.admin.secret)[0] == 200
    for raw in streams:
        raw.close()
    eventually(lambda: post(site.daemon, "ListNodes", viewer.secret)[0] == 200)


@pytest.mark.parametrize("account", ["org", "nobody"])
def test_no_answer_leaves_before_the_sync(account):
    class Client(list):
        respond = list.append

    ledger, waiting, client, api = Scene().ledger, [], Client(), Api(True, False)
    api.serve(Service(quota_handlers(ledger), TokenAuthenticator(ledger.state), waiting.append, pytest.fail))
    headers = {b"authorization": b"Bearer admin", b"content-type": b"application/json"}
    body = json.dumps({"request_id": "r", "account": account, "flat": {"quota": 1, "label": "x"}}).encode()
    api.answer(Request(b"/quotad.v1.QuotaService/Charge", headers, 1, b"POST", body), client)
    assert client == []
    waiting.pop()()
    assert [response.status for response in client] == [200 if account == "org" else 404]


def test_a_flood_gets_a_part_of_each_turn_and_goes_round_robin():
    events = []

    def work(name):
        time.sleep(TURN_NS / 1e9)
        events.append(name)
        return True

    async def flood():
        ration = Ration()
        for name in "ab":
            ration.run(lambda name=name: work(name))
        while len(set(events)) < 3 or events.count("b") < 3:
            events.append("others")
            await asyncio.sleep(0)

    asyncio.run(flood())
    assert re.match(r"a(others)+a(others)+b(others)+a(others)+b", "".join(events))
