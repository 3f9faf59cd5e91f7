"""Import, sync and export through the CLI."""

import csv
import json

import pytest

from quotad.v1.account_transfer_pb2 import ImportAccountsRequest

SECRET = "k9Zq3secretsecretsecretsecretsecretsecretsecret0"
USERS = """id,username,password,quota,group,status,deleted_at,aff_quota
1,~ann,{secret},{ann},gold,1,NULL,5
2,~bob,{secret},-20,default,2,,0
3,~gone,{secret},70,default,1,2026-01-02 03:04:05,0
"""
TOKEN = {"user_id": 1, "key": SECRET, "name": SECRET, "status": 1, "expired_time": -1, "unlimited_quota": False}
TOKEN |= {"remain_quota": 100, "model_limits_enabled": False, "model_limits": "", "group": "", "DeletedAt": None}


def test_an_import_previews_then_applies_and_credits_nothing_twice(site, file, mine):
    path = file("name,parent,balance,spend,per\n~key,~team,,40,day\n~team,~org,,,\n~org,,$1,,\n")
    assert "3 new accounts, with 500,000 ($1.00) in all" in site.account("import", path, "--dry-run", "--yes")
    assert "nothing was changed" in site.error("import", path)
    assert site.refused(mine("~org"), 1).reason == "UNKNOWN_ACCOUNT"
    assert "Imported." in site.account("import", path, input="y\n")
    assert site.spend(mine("~key"), 30).available_quota == 10
    again = site.json("import", path, "--yes")
    assert (again["applied"], again["existing_count"], site.balance(mine("~org"))) == (False, 3, 499_970)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("~a,~b,,,,\n~b,~a,,,,", 'line 4: account "~b": its parents make a cycle: ~a > ~b > ~a'),
        ("~a,~a,,,,", "cycle: ~a > ~a"),
        ("~a,~nobody,,,,", 'line 3: account "~a": unknown parent "~nobody"'),
        ("".join(f"~{n},~{n - 1 or 'ok'},,,,\n" for n in range(1, 9)), 'account "~8": a tree is at most 8 levels'),
        ("".join(f"~{n},~{n - 1 or 'ok'},,,,\n" for n in range(20, 0, -1)), 'account "~20": a tree is at most 8'),
        ("~a,,,5,day,Mars/Base", 'line 3: account "~a": budget "day": unknown time zone "Mars/Base"'),
        ("~a,,12.5,,,", "line 3: balance '12.5' is not a whole number"),
        ("~a,,1,000,,,,x", "line 3: it has 8 cells"),
        (",,5,,,", "line 3: it has no name"),
        ("~ok,,5,,,", 'account "~ok": it is listed twice: first at accounts.csv, line 2'),
        ("~a,~ok,5,,,", 'no wallet for an opening balance: it spends from "~ok"'),
    ],
)
def test_a_bad_row_is_named_and_nothing_changes(site, file, mine, rows, cause):
    path = file(f"name,parent,balance,spend,per,time_zone\n~ok,,5,,,\n{rows}\n")
    assert mine(cause) in site.error("import", path, "--yes")
    assert "unknown account" in site.error("show", mine("~ok"))


def test_an_account_never_moves(site, file):
    org, other = site.new(), site.new()
    assert "never moves" in site.error("import", file(f"name,parent\n{other},{org}\n"), "--yes")


def test_a_sync_posts_the_differences_once(site, file, mine):
    site.account("import", file("name,balance\n~a,100\n~b,100\n~c,100\n~d,100\n"), "--yes")
    site.account("grant", mine("~c"), 7, "--model", "other")
    path = file("name,balance\n~a,150\n~b,-5\n~c,100\n~d,\n~new,9\n")
    assert mine("~b: 100 ($0.0002) here, -5 (-$0.00001) in the file: -105 (-$0.00021)") in site.account(
        "import", path, "--sync", "--dry-run"
    )
    assert site.balance(mine("~a")) == 100
    site.account("import", path, "--sync", "--yes")
    names = [mine(name) for name in ("~a", "~b", "~c", "~d", "~new")]
    assert [site.balance(name) for name in names] == [150, -5, 107, 100, 9]
    assert "in debt" in site.quotad("alerts", "--under", names[1]).stdout
    site.spend(names[0], 10)
    site.spend(names[2], 10)
    assert "took effect earlier" in site.account("import", path, "--sync", "--yes")
    assert [site.balance(name) for name in names] == [140, -5, 97, 100, 9]
    site.account("import", path, "--sync", "--yes", "--id", "once more")
    assert site.balance(names[0]) == 150


def test_a_sync_that_found_no_difference_is_not_posted_later(site, file):
    name = site.new("--credit", 100)
    path = file(f"name,balance\n{name},100\n")
    site.account("import", path, "--sync", "--yes")
    site.spend(name, 10)
    assert site.json("import", path, "--sync", "--yes")["repeated"]
    assert site.balance(name) == 90


def test_charges_between_the_preview_and_the_answer_are_kept(site, file, monkeypatch):
    drifted, exact = site.new("--credit", 100), site.new("--credit", 100)
    monkeypatch.setattr("click.confirm", lambda *_, **__: [site.spend(name, 10) for name in (drifted, exact)])
    site.account("import", file(f"name,balance\n{drifted},150\n{exact},100\n"), "--sync")
    assert (site.balance(drifted), site.balance(exact)) == (140, 90)


def test_a_sync_changes_only_the_rules_that_the_file_has_columns_for(site, file):
    name = site.new("--shadow", "--group", "half", "--spend", 50)
    path = file(f"name,disabled,group\n{name},yes,\n")
    assert site.json("import", path, "--yes")["rules"] == [{"account": name, "paths": ["group", "disabled"]}]
    assert not site.json("show", name)["account"]["rules"]["disabled"]
    site.account("import", path, "--sync", "--yes")
    rules = site.json("show", name)["account"]["rules"]
    assert (rules["disabled"], rules["group"], rules["shadow"], list(rules["budgets"])) == (True, "", True, ["total"])


def test_accounts_created_during_an_import_do_not_disturb_it(site, mine):
    count = 6000
    rows = [{"name": mine(f"~{n}"), "balance_quota": n} for n in range(count)]
    rows += [{"name": mine(f"~{n}/key"), "parent": mine(f"~{n}")} for n in range(count)]
    rows[7]["grants"] = [{"grant": {"id": "g", "quota": 50}, "remaining_quota": 20}]
    call = site.daemon.admin.ImportAccounts.future(ImportAccountsRequest(accounts=rows, apply=True))
    others = []
    while not call.done():
        others.append(site.daemon.create(mine(f"~other{len(others)}"), 1))
    assert len(call.result().created) == 2 * count
    assert [site.balance(mine(f"~{n}/key")) for n in (0, 7, count - 1)] == [0, 27, count - 1]
    assert {site.balance(name) for name in others} == {1}


def test_the_same_sync_sent_twice_at_once_is_posted_once(site, mine):
    rows = [{"name": site.new("--credit", 5), "balance_quota": 50}]
    rows += [{"name": mine(f"~{n}"), "balance_quota": 1} for n in range(3000)]
    request = ImportAccountsRequest(accounts=rows, apply=True, sync_id="twice")
    calls = [site.daemon.admin.ImportAccounts.future(request) for _ in range(2)]
    assert sorted(call.result().repeated for call in calls) == [False, True]
    assert (site.balance(rows[0]["name"]), site.balance(mine("~2999"))) == (50, 1)


def newapi_files(file, tokens, ann=1000):
    page = {"success": True, "data": {"total": len(tokens), "items": [TOKEN | token for token in tokens]}}
    paths = file(json.dumps(page), "tokens.json"), file(USERS.format(secret=SECRET, ann=ann), "users.csv")
    return *paths, "--gateway", file("~", "prefix").read_text()


def test_newapi_users_become_wallets_and_tokens_become_caps(site, file, mine):
    tokens = [
        {"id": 1, "group": "half"},
        {"id": 2, "unlimited_quota": True, "remain_quota": -5, "group": "auto", "allow_ips": "192.0.2.1"},
        {"id": 3, "expired_time": 1_600_000_000},
        {"id": 4, "model_limits_enabled": True, "model_limits": "other,m*"},
        {"id": 5, "model_limits_enabled": True},
        {"id": 6, "user_id": 2},
        {"id": 7, "user_id": 3},
        {"id": 8, "user_id": 99},
        {"id": 9, "remain_quota": -3},
    ]
    output = site.quotad("account", "import", *newapi_files(file, tokens), "--yes").output
    assert (site.balance(mine("~:1")), site.balance(mine("~:2"))) == (1000, -20)
    assert (site.available(mine("~:1/1")), site.available(mine("~:1/2"))) == (100, 1000)
    assert site.spend(mine("~:1/1"), 100).charged_quota == 25  # GroupGroupRatio goes by the user's group.
    reasons = [site.refused(mine(name), 1).reason for name in ("~:1/3", "~:1/4", "~:1/5", "~:2/6", "~:1/9")]
    assert reasons == ["ACCOUNT_EXPIRED", "MODEL_NOT_ALLOWED", *["ACCOUNT_DISABLED"] * 2, "BUDGET_EXCEEDED"]
    for listed in (
        "deleted: ~:3, ~:3/7",
        "token 8 of user 99",
        "checking: ~:1/2",
        "(aff_quota): ~:1",
        "key, name",
    ):
        assert mine(listed) in output
    assert SECRET not in output
    assert not any(SECRET.encode() in path.read_bytes() for path in site.daemon.data.rglob("*") if path.is_file())


def test_a_secret_in_the_wrong_column_is_not_printed(site, file):
    error = site.error("import", *newapi_files(file, [{"id": 1, "remain_quota": SECRET}]), "--yes")
    assert "tokens.json, row 1: remain_quota is not a whole number" in error and SECRET not in error


def test_switching_from_newapi_in_shadow_mode(site, file, mine):
    top = site.new("--shadow")
    site.account("import", *newapi_files(file, [{"id": 1}, {"id": 2}]), "--parent", top, "--yes")
    site.account("limit", mine("~:1/1"), "--requests-per-minute", 60)
    site.spend(mine("~:1/1"), 130)
    later = [{"id": 1, "remain_quota": 45}, {"id": 2, "DeletedAt": "2026-05-05T00:00:00Z"}]
    site.account("import", *newapi_files(file, later, ann=600), "--sync", "--yes")
    site.account("set", top, "--no-shadow")
    assert (site.balance(mine("~:1")), site.available(mine("~:1/1"))) == (600, 45)
    assert site.json("show", mine("~:1/1"))["rates"][0]["requests_per_minute"] == 60
    assert site.refused(mine("~:1/2"), 1).reason == "ACCOUNT_DISABLED"


AWKWARD_NAMES = ["=1+1", "'@quoted", "-", 'a,"b";=c', "客户 😀", "007", "NULL", "'tis", "Total"]


def test_export_then_import_gives_the_same_accounts(start, tmp_path):
    def standing(site):
        accounts = [each | {"create_time": None} for each in site.json("list")]
        return accounts, site.json("show", "org")["grants"]

    with start() as site:
        site.account("create", "org", "--credit", 2**62, "--group", "gold", "--credit-line", 5, "--low-balance", 7)
        site.account("set", "org", "--ratio", "m-*=0.1234567890123456789", "--expires", "2999-01-01T01:02:03.5")
        site.account("limit", "org", "--spend", 500, "--per", "week", "--time-zone", "Asia/Tokyo", "--soft")
        site.account("grant", "org", 100, "--per", "30d", "--priority", 2, "--reason", "=plan")
        site.account("grant", "org", 50, "--expires", "9d", "--model", "other")
        site.account("create", "key", "--parent", "org", "--spend", 900, "--per", "5h", "--model", "other")
        site.account("set", "key", "--allow-model", "m,=x", "--allow-group", "gold", "--shadow")
        site.account("limit", "key", "--requests-per-minute", 1, "--tokens-per-minute", 99, "--open-reservations", 3)
        site.account("create", "debtor", "--parent", "org", "--wallet", "--unlimited")
        for name in AWKWARD_NAMES:
            site.daemon.create(name, -3, closed=True, disabled=True)
        site.spend("key", 30)
        before = standing(site)
        for form in ("csv", "json"):
            assert "in its current period: org" in site.quotad("account", "export", tmp_path / f"all.{form}").stderr
        unchanged = site.json("import", tmp_path / "all.csv", "--sync", "--dry-run")
        assert unchanged["balances"] == unchanged["rules"] == unchanged["omissions"] == []
    with (tmp_path / "all.csv").open(encoding="utf-8-sig", newline="") as text:
        assert {cell for row in csv.reader(text) for cell in row if cell.startswith(tuple("=+-@"))} == {"-3"}
    for form in ("csv", "json"):
        with start() as site:
            site.account("import", tmp_path / f"all.{form}", "--yes")
            assert standing(site) == before
            site.daemon.cli("audit")


def test_an_export_carries_what_is_left_of_an_all_time_budget(site):
    name = site.new("--credit", 1000, "--spend", 100)
    site.spend(name, 30)
    assert site.json("export", "--under", name)["accounts"][0]["budgets"] == {"total": {"limit_quota": "70"}}
