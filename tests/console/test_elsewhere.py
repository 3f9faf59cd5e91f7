"""The main paths in Firefox, and beneath a proxy's path prefix with TLS."""

import contextlib
import shutil
import socket
import subprocess

import pytest
import trustme
from playwright.sync_api import expect
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService, Keys

from tests.console.browsing import PATIENCE_MS, address_of, charge, confirm, figure, review
from tests.support.access import unique
from tests.support.calls import eventually
from tests.support.web import url_of

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate site.pem; ssl_certificate_key site.pem;
    location /billing/ {{ proxy_pass {daemon}/; proxy_http_version 1.1; }}
  }}
}}
"""


def follow_the_main_paths(page, site, shop, token):
    name = shop.create(unique("far"), 500_000)
    charge(shop, name, 1234)
    page.goto(f"{site}#account?name={name}&token={token}")
    review(page, "Credit", amount="2").wait_for()
    confirm(page)
    expect(figure(page, "Balance")).to_contain_text("$2.997532")
    page.get_by_role("link", name="Charges", exact=True).click()
    page.locator(".toggle").click()
    expect(page.locator(".points")).to_contain_text("1,234 points")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator("tbody tr").first).to_contain_text(name)
    page.get_by_role("link", name="Pricing").click()
    page.get_by_label("Calculate unit").click()
    expect(page.locator(".points")).to_contain_text("1,500 points")


def test_in_firefox(shop, admin):
    """Playwright drives only its own build of Firefox."""
    program, driver = shutil.which("firefox") or shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("firefox or geckodriver is not installed")
    name = shop.create(unique("fox"), 500_000)
    charge(shop, name, 1234)
    options = FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with Firefox(options, FirefoxService(driver)) as firefox:
        firefox.implicitly_wait(PATIENCE_MS / 1000)

        def find(tag, text):
            return firefox.find_element("xpath", f"//{tag}[contains(., '{text}')]")

        firefox.get(address_of(shop, f"account?name={name}", admin))
        find("button", "Credit").click()
        firefox.find_element("name", "amount").send_keys("2")
        firefox.find_element("name", "reason").send_keys("a ticket", Keys.ENTER)
        find("button", "Confirm").click()
        assert "$2.997532" in find("dl", "1,498,766 points").text
        find("a", "Charges").click()
        firefox.find_element("class name", "toggle").click()
        assert "$0.002468" in find("div[@class='itemisation']", "1,234 points").text
        find("a", "Changes").click()
        assert name in find("tr", "a ticket").text
        find("a", "Pricing").click()
        firefox.find_element("css selector", "[aria-label='Calculate unit']").click()
        assert "$0.003000" in find("dialog", "1,500 points").text


def test_beneath_a_prefix_with_tls(new_page, shop, admin, tmp_path):
    if not (nginx := shutil.which("nginx")):
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "site.pem")
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, daemon=url_of(shop)))

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf"]) as proxy, contextlib.ExitStack() as running:
        running.callback(proxy.terminate)
        eventually(is_listening)
        follow_the_main_paths(new_page(ignore_https_errors=True), f"https://127.0.0.1:{port}/billing/", shop, admin)
