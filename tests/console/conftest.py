import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from quotad.v1 import admin_pb2, quota_pb2
from tests.console.books import CHECKS, MARKUP, PRICES
from tests.support.daemon import running
from tests.support.web import HTTP, new_token, url_of, wait_for_console

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def daemon(tmp_path_factory):
    prices = tmp_path_factory.mktemp("console") / "prices.json"
    prices.write_text(json.dumps(PRICES))
    with running(*HTTP, "--history", "eager", "--prices", prices) as daemon:
        daemon.create("acme", 5_000_000, budgets={"cap": {"limit_quota": 1_000_000}})
        daemon.create("acme/key", parent="acme")
        daemon.create("rival", 5_000_000)
        daemon.create(MARKUP, 2**62 + 1)
        daemon.admin.CreateGrant(admin_pb2.CreateGrantRequest(account="acme", grant={"id": "gift", "quota": 500_000}))

        def charge(request_id, account, model, usage, **more):
            request = quota_pb2.ChargeRequest(request_id=request_id, account=account, model=model, usage=usage, **more)
            daemon.quota.Charge(request)

        for number in range(60):
            charge(f"rival-{number}", "rival", "bulk-0001", {"input_tokens": 1000})
        for name, (model, group, usage, _) in CHECKS.items():
            charge(name, "acme/key", model, usage, group=group, tags={"check": name})
        charge(MARKUP, MARKUP, MARKUP, {"input_tokens": 10}, group=MARKUP, tags={MARKUP: MARKUP})
        for account, model in [("rival", "bulk-0001"), ("acme/key", "small")]:
            daemon.quota.Reserve(quota_pb2.ReserveRequest(account=account, model=model, estimate={"input_tokens": 800}))
        wait_for_console(daemon)
        yield daemon


@pytest.fixture(scope="package")
def viewer(daemon):
    return new_token(daemon)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, which would break `asyncio.run` in any later module."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=60_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS) as it,
    ):
        yield it


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a breach of the content policy, or a request to another host."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        yield page
    assert not faults


@pytest.fixture
def visit(page, daemon, viewer):
    def visit(address, token=viewer):
        page.goto(f"{url_of(daemon)}/#{address}{'&' if '?' in address else '?'}token={token}")
        return page

    return visit
