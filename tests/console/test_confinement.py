"""A token that is confined to a subtree, on every page and in all that the pages are sent."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.browsing import button, charge, figure, panel
from tests.support.access import unique
from tests.support.web import fetch, new_token

# What lies outside acme/key: its neighbours, a model that only they use, the channel, and its parent's money.
HIDDEN = ["rival", "onerror", "bulk-0001", "wholesaler", '"acme"', "gift", '"cap"', "5362606"]
PAGES = {
    "overview": "Top spenders",
    "log": "Amount",
    "log?id=one": "Subtotal",
    "account": "acme/key",
    "alerts": "none",
}


@pytest.fixture(scope="module")
def tokens(daemon):
    return {top: new_token(daemon, account=top) for top in ("acme", "acme/key")}


def test_each_page_shows_and_is_sent_only_the_subtree(page, visit, viewer, tokens):
    def answers(token, pages):
        found = []
        with page.context.new_page() as tab:
            tab.on("requestfinished", lambda sent: "/static/" in sent.url or found.append(sent.response().text()))
            for address, last_to_load in pages.items():
                tab.goto(f"{page.url.partition('#')[0]}#{address}{'&' if '?' in address else '?'}token={token}")
                expect(tab.locator("main")).to_contain_text(last_to_load)
                expect(tab.get_by_role("alert")).to_have_count(0)
            return "".join(found)

    visit("pricing?search=large", tokens["acme/key"])
    expect(page.locator(".card h2")).to_have_text(["large"])
    expect(page.locator("nav a")).to_have_text(["Overview", "Accounts", "Log", "Pricing", "Alerts"])
    in_full = answers(viewer, {"log": "Amount", "account?name=acme": "Top spenders"})
    assert [word for word in HIDDEN if word not in in_full] == []
    confined = answers(tokens["acme/key"], PAGES)
    assert "acme/key" in confined and [word for word in HIDDEN if word in confined] == []
    expect(visit("account?name=acme", tokens["acme/key"]).get_by_role("alert")).to_have_text('Unknown account "acme"')


@pytest.mark.parametrize(("top", "other"), [("acme", "rival"), ("acme/key", "acme")])
def test_another_accounts_prices_are_as_unknown_as_those_of_nobody(daemon, tokens, top, other):
    theirs, nobodys = (fetch(daemon, f"/api/models?account={name}", tokens[top]) for name in (other, "nobody"))
    assert theirs.status == nobodys.status == 404
    assert re.sub(r'"value":"[^"]*"', "", theirs.text) == re.sub(r'"value":"[^"]*"', "", nobodys.text).replace(
        "nobody", other
    )
    assert {fetch(daemon, path, tokens[top]).status for path in ("/metrics", "/api/activity")} == {403}


def test_a_customer_sees_balance_limits_own_prices_and_statement(shop, work):
    budget = {"limit_quota": 2_000_000, "period": {"unit": "PERIOD_UNIT_MONTH"}}
    name = shop.create(unique("customer"), 5_000_000, ratios={"un*": "0.25"}, budgets={"monthly": budget})
    charge(shop, name, 2_000_000, channel="wholesaler")
    page = work("overview", new_token(shop, account=name))
    expect(figure(page, "Balance")).to_contain_text("$9.00")
    expect(panel(page, "Limits")).to_contain_text(re.compile(r"monthly\$3.00 left of \$4.00 a month.*Resets \d+/1/"))
    expect(figure(page, "Spent")).to_contain_text("$1.00")
    expect(page.locator("main")).not_to_contain_text(re.compile("Margin|Cost|wholesaler|Credit"))

    page.get_by_role("navigation").get_by_text("Pricing").click()
    expect(page.locator(".card", has_text="unit")).to_contain_text(re.compile(r"negotiated.*Input\$0.50"))
    expect(page.locator(".card", has_text="thirds")).to_contain_text("Input$3.00")
    page.get_by_label("Calculate unit").click()
    expect(page.locator("dialog")).to_contain_text("Negotiated ratio\u00d7 0.25")

    page.goto(f"{page.url.partition('#')[0]}#statement?account={name}")
    expect(page.locator("tbody tr").last).to_contain_text("Closing balance$9.000000")
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    assert '"Charges","unit \u00d7 1",-500000,-1.000000' in download.value.path().read_text("utf-8-sig")
