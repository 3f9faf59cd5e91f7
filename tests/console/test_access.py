"""What the console's API tells each caller."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from quotad.console.link import VISITOR_HEADER, Visitor
from quotad.v1 import admin_pb2
from tests.support.web import fetch, new_token, wait_for_console

PRIVATE = [
    "/api/models",
    "/api/quote?model=small&input=1",
    "/api/log",
    "/api/receipt?id=one",
    "/api/accounts",
    "/api/account?name=acme",
    "/api/spending",
    "/api/nodes",
    "/api/activity",
    "/metrics",
]


@pytest.mark.parametrize(("role", "status"), [("viewer", 200), ("admin", 200), ("accounts", 403), ("gateway", 403)])
def test_only_live_viewers_and_admins_read_anything(daemon, role, status):
    token = new_token(daemon, role, name=f"a-{role}")
    assert {fetch(daemon, path, token).status for path in PRIVATE} == {status}
    daemon.admin.RevokeToken(admin_pb2.RevokeTokenRequest(name=f"a-{role}"))
    assert {fetch(daemon, path, token).status for path in PRIVATE} == {401}


def test_a_caller_cannot_name_itself(daemon):
    claimed = {VISITOR_HEADER: Visitor(1, "admin").to_header()}
    assert {fetch(daemon, path, headers=claimed).status for path in PRIVATE} == {401}


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("log?since=yesterday", "is not a time"),
        ("log?since=0001-01-01T00:00%2B05:00", "time"),
        ("log?since=2030-01-02&until=2030-01-01", "must end after"),
        ("log?until=1970-01-01", "must end after"),
        ("log?page=x", "page_token"),
        (f"log?model={'m' * 9000}", "longer than"),
        ("models?sort=colour", "sort must be one of"),
        ("models?group=%ff", "unknown group"),
        ("quote?model=nothing", "unknown model"),
        ("quote?model=small&input=-1", "not a whole number"),
        (f"quote?model=bulk-7000&output={'9' * 18}", "64"),
        (f"quote?model=small&seconds={'9' * 18}", "at most"),
        ("spending?span=1y", "span must be one of"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_question_gets_its_cause(daemon, viewer, path, cause):
    refused = fetch(daemon, f"/api/{path}", viewer)
    assert refused.status == 400
    assert cause in json.loads(refused.text)["error"]


def test_the_console_comes_back_with_the_history_child(daemon, viewer):
    daemon.cli("history", "rebuild")
    assert fetch(daemon, "/readyz").status == 200
    daemon.cli("log", "one")
    wait_for_console(daemon)
    assert len(fetch(daemon, "/api/log?under=acme", viewer).json()["rows"]) == 3


def test_the_demo_links_to_a_console_with_a_month_of_traffic():
    with subprocess.Popen([sys.executable, "-m", "quotad", "demo", "--json"], stdout=subprocess.PIPE) as demo:
        try:
            shown = json.loads(demo.stdout.readline())
            daemon, token = SimpleNamespace(data=Path(shown["data"])), shown["console"].partition("token=")[2]
            wait_for_console(daemon)
            report = fetch(daemon, "/api/spending", token).json()
            examples = fetch(daemon, "/api/log?account=demo", token).json()["rows"]
        finally:
            demo.terminate()
    assert len(report["models"]) >= 5 and all(column["share"] for column in report["columns"])
    assert [row["quota"] for row in examples] == ["135,368", "441", "1,585"]
    assert not daemon.data.exists()
