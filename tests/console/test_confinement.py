"""A token that is confined to a subtree, at every endpoint and on every page."""

import re
from importlib import resources

import pytest
from playwright.sync_api import expect

from tests.support.web import fetch, new_token

# What lies outside acme: its neighbours, and the model that only one of them uses.
OUTSIDE = ["rival", "onerror", "bulk-0001"]
# What else lies outside acme/key: its parent, and that one's grant, budget and balance.
ABOVE = ['"acme"', "of acme,", "gift", "cap", "5,362,606"]
ALLOWED = ["log", "log?test=1", "log?id=one", "receipt?id=one", "accounts", "account?name=acme/key", "spending"]
BY_NAME = ["log?account=", "log?id=one&account=", "log?under=", "accounts?under=", "account?name=", "spending?under="]
REFUSED = ["nodes", "activity"]
THE_SAME_FOR_ALL = ["models", "quote?model=small&input=1"]


@pytest.fixture(scope="module")
def tokens(daemon):
    return {top: new_token(daemon, account=top) for top in ("acme", "acme/key")}


def test_no_endpoint_is_left_out_here():
    scripts = "".join(file.read_text() for file in resources.files("quotad.console").joinpath("static").iterdir())
    listed = {path.partition("?")[0] for path in (*ALLOWED, *BY_NAME, *REFUSED, *THE_SAME_FOR_ALL, "session")}
    assert set(re.findall(r'\bget\("(\w+)"', scripts)) == listed


@pytest.mark.parametrize(("top", "hidden"), [("acme", OUTSIDE), ("acme/key", OUTSIDE + ABOVE)])
def test_answers_hold_only_the_subtree(daemon, viewer, tokens, top, hidden):
    in_full = "".join(fetch(daemon, f"/api/{path}", viewer).text for path in ALLOWED)
    assert [word for word in hidden if word not in in_full] == []
    for path in ALLOWED:
        text = fetch(daemon, f"/api/{path}", tokens[top]).text
        assert "acme/key" in text and [word for word in hidden if word in text] == []
    assert fetch(daemon, "/api/spending", tokens[top]).json()["figures"][0][1] == "$0.274788"
    assert fetch(daemon, "/api/session", tokens[top]).json()["scope"] == top


@pytest.mark.parametrize(("top", "other"), [("acme", "rival"), ("acme/key", "acme")])
def test_another_account_is_as_unknown_as_one_that_does_not_exist(daemon, tokens, top, other):
    for path in BY_NAME:
        theirs, nobodys = (fetch(daemon, f"/api/{path}{name}", tokens[top]) for name in (other, "nobody"))
        assert (theirs.status, theirs.text) == (404, nobodys.text.replace("nobody", other))


def test_others_receipts_and_the_daemons_figures_are_refused(daemon, viewer, tokens):
    receipt_id = fetch(daemon, "/api/log?id=rival-1", viewer).json()["rows"][0]["id"]
    for id in ("rival-1", receipt_id):
        assert {fetch(daemon, f"/api/{name}?id={id}", tokens["acme"]).status for name in ("log", "receipt")} == {404}
    assert fetch(daemon, "/api/log?model=bulk-0001", tokens["acme"]).json()["rows"] == []
    for path in ("/metrics", *(f"/api/{name}" for name in REFUSED)):
        assert fetch(daemon, path, tokens["acme"]).status == 403
    for path in THE_SAME_FOR_ALL:
        assert fetch(daemon, f"/api/{path}", tokens["acme"]).json() == fetch(daemon, f"/api/{path}", viewer).json()


def test_each_page_shows_only_the_subtree(visit, tokens):
    for address, last_to_load in {
        "overview": "Top spenders",
        "log": "Dollars",
        "account": "Wallet",
        "account?name=acme/key": "Top spenders",
    }.items():
        main = visit(address, tokens["acme/key"]).locator("main")
        expect(main).to_contain_text(last_to_load)
        expect(main).to_contain_text("acme/key")
        expect(main).not_to_contain_text(re.compile("|".join([*OUTSIDE, *ABOVE, "Nodes", "latency", "Parent"])))
        expect(main.get_by_role("alert")).to_have_count(0)
    expect(visit("pricing?search=large", tokens["acme/key"]).locator(".card h2")).to_have_text(["large"])
    expect(visit("account?name=acme", tokens["acme/key"]).get_by_role("alert")).to_have_text('Unknown account "acme"')
