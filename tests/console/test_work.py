"""Changes made from the console."""

from playwright.sync_api import expect

from quotad.v1 import admin_pb2, quota_pb2
from tests.console.browsing import button, charge, confirm, figure, panel, review
from tests.support.access import unique
from tests.support.web import new_token


def account_of(shop, name):
    return shop.admin.GetAccount(admin_pb2.GetAccountRequest(account=name)).account


def test_money_is_shown_first_moves_once_and_leaves_its_reason(shop, work):
    name = shop.create(unique("payer"), 500_000)
    receipt = charge(shop, name, 250_000).receipt_id
    page = work(f"account?name={name}")
    expect(review(page, "Credit", amount="1,000.50", reason="bank transfer")).to_contain_text("$0.50 → $1,001.00")
    assert shop.balance(name).balance_quota == 250_000
    button(page, "Confirm").dblclick()
    expect(figure(page, "Balance")).to_contain_text("$1,001.00")

    review(page, "Debit", amount="0.000001")
    expect(page.get_by_role("alert")).to_contain_text("multiple of $0.000002")
    page.keyboard.press("Escape")
    expect(review(page, "Debit", amount="1000")).to_contain_text("$1,001.00 → $1.00")
    confirm(page)
    review(page, "Grant", amount="2", expires="30d", reason="welcome").wait_for()
    confirm(page)
    expect(panel(page, "Grants")).to_contain_text("welcome$2.00 left of $2.00")

    expect(review(work(f"receipt?id={receipt}"), "Refund", amount="0.2")).to_contain_text("$3.00 → $3.20")
    confirm(page)
    expect(page.locator(".facts")).to_contain_text("refunded $0.20")
    assert shop.balance(name).balance_quota == 1_600_000
    expect(work(f"changes?under={name}").locator("tbody tr", has_text="bank transfer")).to_contain_text(
        "token:supportcredit"
    )


def test_a_lost_reply_is_sent_again_even_after_a_reload_and_is_booked_once(shop, work):
    name = shop.create(unique("unlucky"))
    page = work(f"account?name={name}")
    page.route("**/Credit", lambda route: (route.fetch(), route.abort()))
    review(page, "Credit", amount="5").wait_for()
    button(page, "Confirm").click()
    expect(page.locator("dialog")).to_contain_text("may have been made")
    page.unroute("**/Credit")
    page.reload()
    button(page, "Send again").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert shop.balance(name).balance_quota == 2_500_000


def test_support_makes_an_account_limits_it_and_gives_it_a_key_and_a_plan(shop, work):
    name = unique("new")
    shop.cli("plan", "set", "pro", "--requests-per-minute", 60)
    page = work("account")
    review(page, "New account", name=name, label="Globex").wait_for()
    confirm(page)
    page.get_by_label("Find an account").fill("LOBE")
    page.get_by_role("link", name=name).click()

    review(page, "Set a budget", name="Team, Daily", amount="3", period="PERIOD_UNIT_DAY").wait_for()
    confirm(page)
    expect(review(page, "Edit limits and label", tokens_per_minute="9,000")).to_contain_text("none → 9,000")
    confirm(page)
    review(page, "Set the plan", plan="pro").wait_for()
    confirm(page)
    expect(panel(page, "Limits").locator("li")).to_contain_text(
        ["Team, Daily$3.00 left", "60 left of 60", "9,000 left"]
    )
    review(page, "New API key").wait_for()
    button(page, "Confirm").click()
    assert page.locator(".secret").inner_text()[-4:] in shop.cli("key", "list", name).stdout
    page.keyboard.press("Escape")
    expect(review(page, "Disable", reason="chargeback")).to_contain_text("active → disabled")
    confirm(page)
    account = account_of(shop, name)
    assert (account.label, account.rules.plan, account.rules.disabled) == ("Globex", "pro", True)
    assert "chargeback" in shop.cli("changes", "--under", name).stdout


def test_every_hold_is_listed_with_its_id_and_can_be_released(shop, work):
    name = shop.create(unique("holder"), 10**6)
    request = quota_pb2.ReserveRequest(account=name, model="unit", estimate={"input_tokens": 10})
    ids = [shop.quota.Reserve(request).reservation_id for _ in range(21)]
    page = work(f"account?name={name}")
    button(page, "Show more").click()
    button(page.locator("tr", has_text=ids[-1]), "Release").click()
    page.get_by_label("Reason").fill("stuck")
    button(page, "Review").click()
    confirm(page)
    expect(page.get_by_text(ids[-1])).to_have_count(0)
    assert shop.balance(name).held_quota == 200


def test_an_accounts_token_is_offered_its_own_work_and_held_to_its_daily_amount(shop, work):
    name = shop.create(unique("desk"))
    page = work(f"account?name={name}", new_token(shop, "accounts"))
    review(page, "Credit", amount="1").wait_for()
    button(page, "Confirm").click()
    expect(page.get_by_role("alert")).to_contain_text("a day")
    expect(page.locator("nav a")).to_have_text(["Accounts", "Alerts"])


def test_prices_are_edited_uploaded_and_rolled_back_with_their_differences_and_losses(shop, work):
    def price():
        return shop.cli_json("prices", "show", "edited")["prices"]["input"]

    page = work("prices")
    expect(review(page, "Edit a model", name="edited", input="1.5", output="2")).to_contain_text("edited added")
    confirm(page)
    expect(review(page, "Edit a group", name="vip", group_ratio="0.04")).to_contain_text("tenfold")
    expect(page.locator("dialog .problem")).to_contain_text("would sell below cost:ChannelGroupModelwholesalervip")
    page.keyboard.press("Escape")
    expect(
        review(page, "Edit a model's cost", name="edited", channel="wholesaler", input="9", output="9")
    ).to_contain_text("below cost")
    page.keyboard.press("Escape")

    button(page, "Upload a file").click()
    content = b"# %s\n[models.edited]\ninput = 7\noutput = 8\n" % (b"x" * 100_000)
    page.get_by_label("Price file").set_input_files({"name": "new.toml", "mimeType": "text/plain", "buffer": content})
    page.get_by_label("Reason").fill("new list")
    button(page, "Review").click()
    expect(page.locator("dialog .effect")).to_contain_text("Input: 1.5 → 7")
    confirm(page)
    assert price() == "7"

    expect(page.locator("tbody tr").first).to_contain_text("new list")
    button(page, "Roll back").first.click()
    page.get_by_label("Reason").fill("too dear")
    button(page, "Review").click()
    confirm(page)
    assert price() == "1.5"
