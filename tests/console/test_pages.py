"""Every page, in Chromium."""

import contextlib
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from quotad.v1 import admin_pb2, quota_pb2
from tests.console.books import CHECKS, MARKUP
from tests.support.daemon import refusal_of, running
from tests.support.web import HTTP, new_token, url_of, wait_for_console

ROWS = ".log > tbody > tr:not(.opened)"


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def figure(page, label):
    return page.locator(".figures > div").filter(has=page.get_by_text(label, exact=True))


@pytest.mark.parametrize("name", CHECKS)
def test_a_charge_reads_the_same_in_quote_log_receipt_and_calculator(daemon, visit, name):
    model, group, usage, dollars = CHECKS[name]
    flags = [f"--{field.removesuffix('_tokens').replace('_', '-')}={count}" for field, count in usage.items()]
    quoted = lines_of(daemon.cli("quote", model, "--group", group, *flags).stdout)[:-1]
    assert f"Total ${dollars}" in quoted
    assert lines_of(daemon.cli("log", name).stdout)[-len(quoted) :] == quoted

    page = visit(f"log?id={name}")
    assert lines_of(page.locator(".receipt .itemisation").inner_text()) == quoted

    visit(f"pricing?search={model}&group={group}").get_by_label(f"Calculate {model}").click()
    for field, count in usage.items():
        page.fill(f"dialog [name={field.removesuffix('_tokens')}]", f"{count:,}")
    expect(page.locator("dialog .itemisation")).to_contain_text(dollars)
    assert lines_of(page.locator("dialog .itemisation").inner_text()) == quoted


def test_pricing_searches_sorts_and_pages_through_7000_models(visit):
    page = visit("pricing")
    expect(page.get_by_role("status")).to_contain_text("7,004 models")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".card")).to_have_count(96)
    page.get_by_label("Sort by").select_option("-output")
    expect(page.locator(".card h2").first).to_have_text("bulk-7000")
    page.get_by_label("Search").fill("LARGE")
    page.get_by_label("Group", exact=True).select_option("relay")
    expect(page.locator(".card .prices").first).to_contain_text("Input$0.75 / 1MCache read$0.075 / 1MOutput$4.50 / 1M")
    expect(page.locator(".card .ratios")).to_have_text("Model1.25Completion6Cache0.1Group0.3")
    page.reload()
    expect(page.locator(".card h2")).to_have_text(["large"])


def test_the_calculator_prices_calls_and_explains_a_bad_count(visit):
    page = visit("pricing?search=painter")
    page.get_by_label("Calculate painter").click()
    page.get_by_label("Calls").fill("3")
    expect(page.locator(".points")).to_contain_text("180000 points")
    page.get_by_label("Calls").fill("1,5")
    expect(page.get_by_role("alert")).to_contain_text('"1,5" is not a whole number')


def test_the_log_pages_filters_and_opens_by_keyboard(visit):
    page = visit("log")
    expect(page.locator(ROWS)).to_have_count(50)
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator(ROWS)).to_have_count(64)
    page.get_by_text("More filters").press("Enter")
    page.get_by_label("Tag").fill("check")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("is not KEY=VALUE")
    page.get_by_label("Tag").fill("check=two")
    page.keyboard.press("Enter")
    expect(page.locator(ROWS)).to_have_count(1)
    page.locator(".toggle").press("Enter")
    expect(page.locator(".facts")).to_contain_text("Tagcheck=twoCharged441")
    page.keyboard.press("Enter")
    expect(page.locator(".facts")).to_have_count(0)


def test_a_receipt_explains_why_its_row_differs_in_the_last_place(visit):
    expect(visit("log?id=two").locator(".receipt > p")).to_contain_text("whole points, which come to $0.000882")
    page = visit("log?id=three")
    expect(page.locator(".receipt")).to_contain_text("$0.270736")
    expect(page.locator(".receipt > p")).to_have_count(0)


def test_an_account_shows_its_money_limits_and_spending(visit):
    page = visit("account")
    page.get_by_role("link", name="acme", exact=True).click()
    spent = 1585 + 441 + 135_368
    expect(figure(page, "Balance")).to_contain_text(f"{5_500_000 - spent:,} points")
    expect(figure(page, "Held")).to_contain_text("100 points")
    expect(figure(page, "Charged")).to_contain_text("$0.274788")
    expect(page.locator(".standings li")).to_contain_text(
        ["gift$0.725212 left of $1.00", "cap$0.274788 spent of $2.00"]
    )
    expect(page.locator(".grid tbody tr")).to_contain_text("acme/key")
    expect(page.locator(".ranking").first.locator("li")).to_have_text(["large$0.270736", "small$0.004052"])
    page.get_by_label("Period").select_option("24h")
    expect(page.locator(".columns > div")).to_have_count(24)
    page.locator(".columns").press("ArrowLeft")
    expect(page.locator(".readout")).to_contain_text(":00: $")


def test_the_overview_shows_rate_latency_refusals_spenders_and_nodes(daemon, visit):
    refusal_of(daemon.quota.Reserve, quota_pb2.ReserveRequest(account="acme", model="unheard-of"))
    page = visit("overview")
    expect(figure(page, "Median latency")).to_contain_text(" ms")
    expect(page.locator(".panel", has_text="Refusals by reason")).to_contain_text("UNKNOWN_MODEL1")
    expect(page.locator(".panel", has_text="Top spenders").locator("li").first).to_have_text("acme/key$0.274788")
    expect(page.locator(".panel", has_text="Nodes")).to_contain_text("No sidecars")
    assert "qd_" not in page.url


def test_markup_stays_text_amounts_stay_exact_and_a_phone_never_scrolls_sideways(page, visit):
    page.set_viewport_size({"width": 360, "height": 740})
    shown_at = {
        "overview": ".ranking a",
        "pricing?search=onerror": ".card h2",
        f"log?id={quote(MARKUP)}": ".facts dd",
        "log?id=three": None,
        "account": "td a",
        f"account?name={quote(MARKUP)}": "h1",
    }
    for address, selector in shown_at.items():
        visit(address)
        expect(page.locator(selector or ".receipt h3", has_text=MARKUP if selector else "large").first).to_be_visible()
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
    expect(figure(page, "Balance")).to_contain_text(f"$9,223,372,036,854.77577{2**62 + 1 - 20:,} points")


def test_signing_in_a_confined_token_and_its_revocation(daemon, page):
    page.goto(url_of(daemon))
    for token, complaint in [("nonsense ☃", "wrong"), (daemon.token, "role may not")]:
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    page.get_by_label("Token").fill(new_token(daemon, account="acme", name="portal"))
    page.keyboard.press("Enter")
    expect(page.locator(".panel", has_text="Top spenders").locator("li")).to_have_text(["acme/key$0.274788"])
    expect(page.get_by_text("Median latency")).to_have_count(0)
    page.get_by_role("link", name="Log", exact=True).click()
    expect(page.locator(ROWS)).to_have_count(3)
    daemon.admin.RevokeToken(admin_pb2.RevokeTokenRequest(name="portal"))
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    expect(page.locator(ROWS)).to_have_count(0)


def test_public_pricing_opens_that_page_alone(page):
    with running(*HTTP, "--history", "eager", "--public-pricing") as daemon, contextlib.closing(page):
        wait_for_console(daemon)
        page.goto(url_of(daemon))
        page.get_by_label("Search").fill("claude-3-5-haiku-20990101")
        expect(page.locator(".card h2")).to_have_text(["claude-3-5-haiku-20990101"])
        page.get_by_label("Search").fill("gpt-4o")
        page.get_by_label("Calculate gpt-4o", exact=True).click()
        expect(page.locator(".points")).to_contain_text("3750 points")
        expect(page.locator("nav a")).to_have_text(["Pricing"])
        for name in ("log", "receipt", "accounts", "account", "spending", "nodes", "activity"):
            assert page.request.get(f"{url_of(daemon)}/api/{name}").status == 401
        daemon.cli("prices", "set", "gpt-4o", "input=3")
        page.get_by_label("Output", exact=True).fill("0")
        expect(page.locator(".points")).to_contain_text("1500 points")
