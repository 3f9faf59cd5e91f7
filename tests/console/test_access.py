"""What the console's own questions tell each caller. Its pages get all else from the public API."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from quotad.v1 import admin_pb2
from tests.support.web import fetch, new_token

FOR_READERS = ["/api/position", "/api/time?text=7d"]
FOR_VIEWERS = ["/api/models", "/api/quote?model=small", "/api/filter", "/api/activity", "/metrics"]


@pytest.mark.parametrize(
    ("role", "as_reader", "as_viewer"),
    [("viewer", 200, 200), ("admin", 200, 200), ("accounts", 200, 403), ("gateway", 403, 403)],
)
def test_only_live_tokens_of_the_right_role_read_anything(daemon, role, as_reader, as_viewer):
    token = new_token(daemon, role, name=f"a-{role}")
    assert {fetch(daemon, path, token).status for path in FOR_READERS} == {as_reader}
    assert {fetch(daemon, path, token).status for path in FOR_VIEWERS} == {as_viewer}
    daemon.admin.RevokeToken(admin_pb2.RevokeTokenRequest(name=f"a-{role}"))
    assert {fetch(daemon, path, token).status for path in FOR_READERS + FOR_VIEWERS} == {401}


def test_only_who_may_set_prices_here_gets_a_proposal_since_it_holds_the_costs(daemon, shop, admin):
    path = "/api/proposal?version=1"
    assert fetch(shop, path, admin, "POST").json()["base_version"] >= 1
    for where, token in [(daemon, new_token(daemon, "admin")), (shop, new_token(shop, "viewer"))]:
        assert fetch(where, path, token, "POST").status == 403
    assert fetch(shop, path, method="POST").status == 401


def test_a_visitor_is_offered_only_what_the_port_serves(daemon, shop, admin):
    assert "Credit" in fetch(shop, "/api/visitor", admin).json()["methods"]
    offered = fetch(daemon, "/api/visitor", new_token(daemon, "admin")).json()["methods"]
    assert "GetAccount" in offered and "Credit" not in offered
    assert fetch(daemon, "/api/visitor").json()["methods"] == []


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("filter?since=yesterday", "is not a time"),
        ("filter?since=0001-01-01T00:00%2B05:00", "is not a time"),
        ("filter?zone=__init__/x", "unknown time zone"),
        ("time?text=soon", "is not a time"),
        ("models?sort=colour", "sort must be one of"),
        ("models?count=-1", "whole number"),
        ("quote?model=nothing", "unknown model"),
        ("quote?model=small&group=%ff", "unknown group"),
        ('quote?model=small&usage={"input_tokenz":1}', "input_tokenz"),
        (f'quote?model=bulk-7000&usage={{"output_tokens":"{"9" * 18}"}}', "64"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_question_gets_its_cause(daemon, viewer, path, cause):
    refused = fetch(daemon, f"/api/{path}", viewer)
    assert 400 <= refused.status < 500
    assert cause in json.loads(refused.text)["message"]


def test_prices_come_back_with_the_history_child(daemon, viewer):
    daemon.cli("history", "rebuild")
    assert fetch(daemon, "/").status == 200
    assert fetch(daemon, "/api/models?search=small", viewer).json()["total"] == 1


def test_the_demo_links_to_a_console_with_a_month_of_traffic(page):
    with subprocess.Popen([sys.executable, "-m", "quotad", "demo", "--json"], stdout=subprocess.PIPE) as demo:
        try:
            shown = json.loads(demo.stdout.readline())
            daemon = SimpleNamespace(data=Path(shown["data"]))
            page.goto(shown["console"])
            page.get_by_text("Top spenders").wait_for()
            days = page.locator(".stack > .panel .columns .bar").evaluate_all(
                "bars => bars.map(bar => bar.offsetHeight)"
            )
            page.goto(shown["console"].partition("#")[0] + "#log?account=demo")
            page.locator(".log td.cost").first.wait_for()
            examples = page.locator(".log td.cost").all_inner_texts()
            page.close()
        finally:
            demo.terminate()
    assert len(days) == 30 and all(days)
    assert examples == ["$0.270736", "$0.000882", "$0.003170"]
    assert not daemon.data.exists()
