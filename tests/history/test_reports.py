"""Usage and statements, over a past whose times are known."""

import csv
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from quotad.admin import money
from quotad.v1 import admin_pb2, quota_pb2
from quotad.v1.history_pb2 import GetStatementRequest, ReportUsageRequest
from tests.support.calls import charge
from tests.support.daemon import refusal_of
from tests.support.history import caught_up, listed, past, report, statement, with_history

START = "2025-09-01T00:00Z"
# Paris puts its clocks back within these two weeks.
FIRST_CHARGE = datetime(2025, 10, 22, tzinfo=UTC)
STEP = timedelta(minutes=23)


def at(text):
    return datetime.fromisoformat(text)


def write_shop(books):
    """A wallet with one of every kind of movement in September."""
    books.create(START, "shop", opening_quota=1000)
    books.create(START, "till", parent="shop")
    books.create(START, "branch", parent="shop", wallet=True, opening_quota=70)
    books.charge("2025-09-09T23:59:59.999Z", charge("till", "before", 100))
    day = "2025-09-10T00:00Z"
    books.admin(day, money.credit, admin_pb2.CreditRequest(id="pay", account="shop", quota=500, reason="invoice 7"))
    books.admin(day, money.debit, admin_pb2.DebitRequest(id="fee", account="shop", quota=30))
    grant = {"id": "trial", "quota": 200, "expire_time": at("2025-09-12T00:00Z")}
    books.admin(day, money.create_grant, admin_pb2.CreateGrantRequest(account="shop", grant=grant))
    paid, _ = books.charge(day, charge("till", "within", 150), charge("branch", "own wallet", 20))
    refund = admin_pb2.RefundRequest(id="sorry", receipt_id=paid.receipt_id, quota=40)
    books.admin("2025-09-13T00:00Z", money.refund, refund)
    books.charge("2025-09-20T00:00Z", charge("shop", "after", 9))


def write_traffic(books):
    draw, made = random.Random(7), []
    books.create("2025-09-21T00:00Z", "org", opening_quota=10**9)
    for name in "abc":
        books.create("2025-09-21T00:00Z", name, parent="org")
    for number in range(900):
        time = FIRST_CHARGE + number * STEP
        tags = draw.choice([{}, {"team": "red"}, {"team": "blue", "x": "y"}])
        terms = {"model": draw.choice(["unit", "tenfold"]), "group": draw.choice(["default", "half"]), "tags": tags}
        request = charge(draw.choice("abc"), str(number), draw.randrange(1, 999), **terms)
        made.append((time, request, books.charge(time.isoformat(), request)[0].charged_quota))
    return made


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reports")
    with past(directory, START) as books:
        write_shop(books)
        made = write_traffic(books)
    with with_history(directory) as daemon:
        yield caught_up(daemon), made


@pytest.fixture
def daemon(site):
    return site[0]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "Asia/Kathmandu"])
@pytest.mark.parametrize("by", ["hour", "account,day", "month,tag:team,model", "tag:x,group,tag:team"])
def test_totals_equal_what_the_gateway_was_told(site, by, zone):
    daemon, made = site
    expected = Counter()
    for time, request, quota in made:
        local = time.astimezone(ZoneInfo(zone))
        values = {
            "hour": local.replace(minute=0).isoformat(timespec="minutes"),
            "day": local.date().isoformat(),
            "month": local.date().isoformat()[:7],
            **{name: getattr(request, name) for name in ("account", "model", "group")},
            **{f"tag:{key}": value for key, value in request.tags.items()},
        }
        expected[tuple(values.get(key, "") for key in by.split(","))] += quota
    answer = report(daemon, *by.split(","), time_zone=zone, under="org")
    assert {tuple(row.keys): row.totals.charged_quota for row in answer.rows} == expected
    assert (answer.total.charges, answer.total.charged_quota) == (900, 10**9 - daemon.balance("org").balance_quota)
    if by == "hour":
        assert [tuple(row.keys) for row in answer.rows] == list(expected)


def test_a_period_includes_its_start_and_not_its_end(daemon):
    chosen = listed(daemon, under="org", start_time=FIRST_CHARGE + STEP, end_time=FIRST_CHARGE + 3 * STEP)
    assert [receipt.request_id for receipt in chosen] == ["2", "1"]


def test_dates_are_read_in_the_zone_given(site):
    daemon, made = site
    flags = ["--under", "org", "--since", "2025-11", "--time-zone", "Asia/Tokyo", "--by", "month"]
    [row] = daemon.cli_json("usage", *flags)["rows"]
    assert (row["month"], row["charges"]) == ("2025-11", sum(time >= at("2025-10-31T15:00Z") for time, *_ in made))


def test_the_pages_of_a_report_cover_the_same_records(daemon):
    daemon.create("busy", 10**6)
    for number in range(5):
        daemon.quota.Charge(charge("busy", str(number), 10 + number, tags={"n": str(number)}))
    request, keys = ReportUsageRequest(filter={"account": "busy"}, by=["tag:n"], page_size=2), []
    for number in range(3):
        page = caught_up(daemon).admin.ReportUsage(request)
        keys += [row.keys[0] for row in page.rows]
        request.page_token = page.next_page_token
        daemon.quota.Charge(charge("busy", f"later {number}", 1000, tags={"n": "new"}))
        if number:  # Another report takes its place in memory.
            daemon.admin.ReportUsage(ReportUsageRequest(by=["account"], page_size=1))
        assert page.total.charged_quota == 60
    assert (keys, request.page_token) == (["4", "3", "2", "1", "0"], "")


def test_the_caches_savings_are_net_of_what_writing_to_it_cost(daemon):
    daemon.create("cacher", 10**6)
    for name, usage in {"read": {"cache_read_tokens": 1000}, "write": {"cache_write_tokens": 400}}.items():
        request = {"request_id": name, "account": "cacher", "model": "unit", "group": "half", "usage": usage}
        daemon.quota.Charge(quota_pb2.ChargeRequest(**request))
    assert [receipt.cache_saved_quota for receipt in listed(daemon, account="cacher")] == [-50, 450]
    total = report(daemon, account="cacher").total
    assert (total.cache_saved_quota, total.cache_read_tokens, total.cache_write_tokens) == (400, 1000, 400)


def test_a_refund_counts_against_its_charge(daemon):
    rows = report(daemon, "day", account="till").rows
    assert [(*row.keys, row.totals.refunded_quota) for row in rows] == [("2025-09-09", 0), ("2025-09-10", 40)]


def test_huge_token_counts_do_not_break_a_report(daemon):
    daemon.create("huge")
    for number in range(3):
        daemon.quota.Charge(charge("huge", str(number), 2**62, model="free"))
    assert report(daemon, "model", account="huge").total.input_tokens == 2**63 - 1


def test_a_statement_runs_from_opening_to_closing(daemon):
    answer = statement(daemon, "shop", start_time=at("2025-09-10T00:00Z"), end_time=at("2025-09-20T00:00Z"))
    names = ("opening", "credited", "debited", "charged", "refunded", "expired", "closing")
    assert [getattr(answer, f"{name}_quota") for name in names] == [900, 700, 30, 150, 40, 90, 1370]
    moved = [(movement.kind, movement.quota) for movement in answer.movements]
    assert moved == [("credit", 500), ("debit", -30), ("grant", 200), ("expiry", -50), ("refund", 40), ("expiry", -40)]
    assert [(line.model, line.charges, line.charged_quota) for line in answer.charges] == [("unit", 1, 150)]


@pytest.mark.parametrize("wallet", ["shop", "branch", "org"])
def test_a_statements_lines_add_up_to_the_ledgers_balance(daemon, wallet):
    *lines, closing = csv.DictReader(daemon.cli("statement", wallet, "--csv").stdout.splitlines())
    assert sum(int(line["quota"]) for line in lines) == int(closing["quota"]) == daemon.balance(wallet).balance_quota


def test_a_statements_movements_come_in_pages(daemon):
    first = statement(daemon, "shop", page_size=6)
    second = statement(daemon, "shop", page_size=6, page_token=first.next_page_token)
    assert [*first.movements, *second.movements] == list(statement(daemon, "shop").movements)
    assert (len(second.movements), second.next_page_token, len(second.charges)) == (1, "", 0)


def test_a_statement_of_very_many_labels_sums_the_smallest(daemon):
    daemon.create("labels", 10**7)
    flats = [{"request_id": str(n), "account": "labels", "flat": {"quota": n, "label": str(n)}} for n in range(1, 1004)]
    daemon.quota.Batch(quota_pb2.BatchRequest(operations=[{"charge": flat} for flat in flats]))
    lines = statement(daemon, "labels").charges
    assert (len(lines), lines[0].label, lines[-1].label, lines[-1].charged_quota) == (1001, "1003", "", 6)


def test_an_account_with_no_wallet_has_no_statement(daemon):
    assert refusal_of(daemon.admin.GetStatement, GetStatementRequest(account="till")).reason == "NO_WALLET"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"by": ["colour"]}, 'cannot total by "colour"'),
        ({"by": ["tag:"]}, "cannot total by"),
        ({"by": ["day", "month"]}, "one of hour, day and month"),
        ({"by": ["model", "model"]}, "each thing once"),
        ({"by": [f"tag:{key}" for key in range(9)]}, "at most 8"),
        ({"time_zone": "Mars/Olympus"}, "unknown time zone"),
        ({"page_token": "5"}, "page_token"),
        ({"page_token": "5-99999999"}, "page_token"),
    ],
)
def test_a_bad_report_is_refused_by_name(daemon, fields, words):
    refusal = refusal_of(daemon.admin.ReportUsage, ReportUsageRequest(**fields))
    assert refusal.reason == "INVALID_FIELD" and words in refusal.message
