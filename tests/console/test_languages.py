"""The translations, and local forms of numbers and times."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import quotad.console
from quotad.pricing.schema import BOUND_KINDS, PRICE_KINDS
from quotad.v1.account_pb2 import AlertKind
from tests.console.browsing import address_of, button, charge
from tests.support.access import unique

STATIC = Path(quotad.console.__file__).with_name("static")
SCRIPTS = "".join(path.read_text("utf-8") for path in STATIC.rglob("*.js") if path.parent.name != "vendor")


@pytest.mark.parametrize("language", ["zh", "ja", "ko", "de", "fr"])
def test_a_catalogue_has_every_phrase_with_its_placeholders_and_no_other(language):
    catalogue = json.loads((STATIC / f"languages/{language}.json").read_text("utf-8"))
    assert catalogue.keys() == set(re.findall(r'\bt\("([^"]+)"', SCRIPTS))
    for english, translated in catalogue.items():
        assert translated and set(re.findall(r"{\w+}", translated)) == set(re.findall(r"{\w+}", english)), english


def test_every_phrase_can_be_found_and_every_kind_has_one():
    assert re.findall(r'(?<!function )\bt\([^"].*', SCRIPTS) == []
    kinds = [*PRICE_KINDS, *BOUND_KINDS, *AlertKind.keys()[1:]]
    assert [kind for kind in kinds if f"{kind}: t(" not in SCRIPTS] == []


def test_the_browser_chooses_and_the_reader_can_change_language_and_zone(new_page, shop, admin):
    name = shop.create(unique("kunde"), 2**62)
    receipt = charge(shop, name, 617_283_945).receipt_id
    page = new_page(locale="de-DE", timezone_id="Asia/Tokyo")
    page.goto(address_of(shop, f"account?name={name}", admin))
    expect(page.locator(".figures").first).to_contain_text("9.223.372.035.620,207918\u00a0$")
    expect(page.locator("footer")).to_contain_text("stammt von einem Modell")
    button(page, "Gutschrift").click()
    page.get_by_label("Grund").fill("Zahlung")
    for typed, shown in [("1.5", "keine Zahl wie 1.234,5"), ("1.000,5", "1.000,50\u00a0$")]:
        page.get_by_label("Betrag").fill(typed)
        button(page, "Prüfen").click()
        expect(page.locator("dialog")).to_contain_text(shown)
    page.keyboard.press("Escape")

    page.goto(address_of(shop, f"receipt?id={receipt}", admin))
    page.get_by_label("Sprache").select_option("zh")
    expect(page.locator(".itemisation")).to_contain_text("合计$1,234.567890")
    hours = []
    for zone in ("Asia/Tokyo", "UTC"):
        page.get_by_label("时区").select_option(zone)
        page.reload()
        hours.append(int(re.search(r" (\d\d):\d\d:", page.locator(".facts").inner_text())[1]))
    assert (hours[0] - hours[1]) % 24 == 9
