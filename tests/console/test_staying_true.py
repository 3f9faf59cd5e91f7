"""Pages that stay open through traffic, a price change, a pause, a restart and a revocation."""

import signal

from playwright.sync_api import expect

from quotad.v1 import admin_pb2, quota_pb2
from tests.console.browsing import ROWS, address_of, button, charge, figure, panel
from tests.support.access import unique
from tests.support.daemon import refusal_of, running
from tests.support.web import HTTP, new_token, url_of


def test_figures_follow_traffic_with_the_keyboard_on_a_chart(shop, work):
    name = shop.create(unique("busy"), 10**7)
    page = work("overview")
    panel(page, "Rate").locator(".columns").click()
    refusal_of(shop.quota.Reserve, quota_pb2.ReserveRequest(account=name, model="unit", group="nowhere"))
    expect(panel(page, "Refusals by reason")).to_contain_text("UNKNOWN_GROUP")
    expect(panel(page, "Rate").locator(".columns")).to_be_focused()

    expect(figure(work(f"account?name={name}"), "Spent")).to_contain_text("$0.00")
    charge(shop, name, 500_000)
    expect(figure(page, "Spent")).to_contain_text("$1.00")
    expect(figure(page, "Balance")).to_contain_text("$19.00")

    expect(work(f"log?account={name}").locator(ROWS)).to_have_count(1)
    charge(shop, name, 1)
    button(page, "Show newer charges").click()
    expect(page.locator(ROWS)).to_have_count(2)


def test_a_price_change_replaces_every_card(daemon, visit):
    page = visit("pricing?search=bulk")
    expect(page.locator(".card")).to_have_count(48)
    version = daemon.cli_json("prices", "set", "bulk-0000", "input=1")["price_version"]
    button(page, "Show more").click()
    expect(page.get_by_role("status")).to_contain_text(f"Price version {version}")
    expect(page.locator(".card h2")).to_have_text([f"bulk-{number:04}" for number in range(96)])
    daemon.cli("prices", "remove", "bulk-0000")
    expect(page.locator(".card h2").first).to_have_text("bulk-0001")


def test_an_answer_slower_than_the_refresh_still_appears(page, work):
    held = []
    page.route("**/ListNodes", lambda route: held.append(route))
    work("overview")
    for _ in range(3):
        with page.expect_response("**/api/activity"):
            pass
    assert len(held) == 1
    held[0].continue_()
    expect(panel(page, "Nodes")).to_be_visible()


def test_a_pause_a_restart_and_a_revocation_are_each_told(page, tmp_path):
    with running(*HTTP, "--history", "eager", data=tmp_path) as daemon:
        daemon.create("alice", 500_000)
        site, token = url_of(daemon), new_token(daemon, name="portal")
        page.goto(site)
        for wrong, complaint in [("nonsense ☃", "wrong"), (daemon.token, "role may not")]:
            page.get_by_label("Token").fill(wrong)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text(complaint)
        page.goto(address_of(daemon, "account?name=alice", token))
        expect(figure(page, "Balance")).to_contain_text("$1.00")
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator(".silence")).to_contain_text("not answering. What you see is from")
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        expect(page.locator(".silence")).to_have_count(0)
    page.get_by_role("link", name="Accounts").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("not answering")
    with running("--http", site.removeprefix("http://"), "--history", "eager", data=tmp_path) as daemon:
        expect(page.locator("tbody tr")).to_contain_text(["alice"])
        expect(page.get_by_role("alert")).to_have_count(0)
        daemon.admin.RevokeToken(admin_pb2.RevokeTokenRequest(name="portal"))
        expect(page.get_by_role("alert")).to_have_text("You were signed out, because your token has been revoked.")
        expect(page.get_by_text("alice")).to_have_count(0)
        page.close()
