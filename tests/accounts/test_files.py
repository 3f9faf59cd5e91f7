"""Account files as people and spreadsheets save them."""

import pytest

from quotad.importers.accounts import BulkError, tables, writing
from quotad.importers.accounts.files import read_accounts

PLAIN = "name,balance,disabled\nZoë,1500000,false\nbob,-1234,true\n"
EXPECTED = [("Zoë", 1_500_000, False), ("bob", -1234, True)]


@pytest.fixture
def read(tmp_path):
    def read_one(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return read_accounts([tmp_path / "file"])

    return read_one


def summary(intake):
    return [(each.name, each.balance_quota, each.rules.disabled) for each in intake.request.accounts]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(read, encoding, newline):
    assert summary(read(PLAIN.replace("\n", newline), encoding)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nCustomers in May\n\nName;Balance;Disabled\nZoë;1.500.000;NO\n;;\nbob;(1 234);YES\nTotal;1498766;\n",
        'disabled\tbalance\taccount\t\n0\t"1,500,000.00"\tZoë\t\n1\t\u22121234\tbob\t\n',
        "name, balance, disabled\nZoë, $3, f\nname, balance, disabled\nbob, -0.002468usd, t",
        "name,balance,disabled\nZoë,1.500000E+06,\nbob,-1234.0,TRUE\n",
        '{"name": "Zoë", "balance": 1500000.0}\n{"name": "bob", "balance": "-1234", "disabled": true}\n',
        '{"version":1,"accounts":[{"name":"Zoë","balance":"$3"},{"name":"bob","balance":-1234,"disabled":1}]}',
    ],
)
def test_other_spellings_give_the_same_accounts(read, text):
    assert summary(read(text)) == EXPECTED


def test_a_databases_nulls_are_empty(read):
    intake = read("id,username,quota,status,DeletedAt\n1,Zoë,1500000,1,\\N\n2,bob,-1234,2,NULL\n")
    assert summary(intake) == [("new-api:1", 1_500_000, False), ("new-api:2", -1234, True)]
    assert not any(each.deleted for each in intake.request.accounts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,balance\na,1.500\n", "line 2: balance '1.500' is not a whole number"),
        ("name,balance\na,1.23E+11\n", "may have lost digits"),
        ("name,balance\na,$0.000001\n", "not a whole number"),
        ("name,balance\na,9223372036854775808\n", "64 bits"),
        ("name,expires\na,01/02/2030\n", "is not a time such as 2030-01-31"),
        ('name,note\na,"open\nb,\n', "line 2: a quotation mark is out of place"),
        ("name,balance\na,1\nExported on Monday\n", "line 3: it has 1 cells"),
        ("name,balance,Balance\na,1,2\n", "two columns named balance"),
        ("name,balance,balance_quota\na,1,2\n", "both give"),
        ("name,budgets\na,{}}\n", "invalid JSON"),
        ('[{"name": "a", "budgets": {"b": {"limit": 5}}}]', 'no field named "limit"'),
        ('[{"name": "a", "budgets": {"b": {"limit_quota": 0.5}}}]', "row 1: budgets cannot be read"),
        ('[{"name": "a", "balance": 1, "balance": 2}]', "'balance' twice"),
        ('[{"name": "a", "balance": true}]', "not a whole number"),
        ('[{"name": "\\ud800"}]', "is not text"),
        ('{"version": 2, "accounts": []}', "version is not 1"),
        ('{"success": false, "message": "denied"}', "an error from new-api"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ("id,user_id,key,name\n1,1,secret,n\n", "give the file of users too"),
        ("name,balance\n", "no accounts"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(BulkError) as caught:
        read(text)
    assert cause in str(caught.value)


def test_a_legacy_encoding_is_refused(read):
    with pytest.raises(BulkError, match="save it as CSV UTF-8"):
        read(PLAIN, "cp1252")


def test_too_many_rows_are_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    with pytest.raises(BulkError, match="over the limit"):
        read(PLAIN)


def test_what_is_not_read_is_listed(read):
    assert list(read("name,blance\na,5\n").omitted) == ["these columns of the accounts: blance"]
    page = read('{"data": {"total": 30, "items": [{"id": 1, "username": "a", "quota": 1}]}}')
    assert any("29 of new-api's 30 users" in what for what in page.omitted)


def test_a_grant_is_whole_unless_the_file_says_what_remains(read):
    text = '[{"name": "a", "grants": [{"grant": {"quota": 9}}, {"grant": {"quota": 9}, "remaining_quota": 0}]}]'
    accounts = read(writing.as_csv(read(text).request.accounts)).request.accounts
    assert [grant.remaining_quota for grant in accounts[0].grants] == [9, 0]


def test_a_sync_has_the_same_id_in_any_form_and_order(read):
    as_json = '[{"name": "bob", "balance": -1234, "disabled": true}, {"name": "Zoë", "balance": "$3"}]'
    assert read(PLAIN).digest() == read(as_json).digest() != read(PLAIN.replace("1234", "1235")).digest()
