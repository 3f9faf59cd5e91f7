"""Changing the prices of a real daemon, and restarting it."""

import json

import grpc
import pytest
from click.testing import CliRunner

from quotad.cli import main
from quotad.daemon.settings import StartError
from quotad.v1.admin_pb2 import GetPricesRequest, SetPricesRequest
from quotad.v1.quota_pb2 import ChargeRequest, CommitRequest, QuoteRequest, ReserveRequest
from quotad.v1.quota_pb2_grpc import QuotaServiceStub
from tests.support.books import read
from tests.support.daemon import DataDirectory, refusal_of, running

USAGE = {"input_tokens": 100}


class Site:
    """A data directory and a price file."""

    def __init__(self, path):
        self.data, self.file = path / "data", path / "prices.json"

    def write(self, **ratios):
        self.file.write_text(json.dumps({"ModelRatio": ratios}))

    def serving(self, *, with_file=True):
        return running(*(("--prices", self.file) if with_file else ()), data=self.data)

    def run(self, line, *, status=0, **settings):
        arguments = [str(self.file) if word == "FILE" else word for word in line.split()]
        result = CliRunner().invoke(main, [*arguments, "--data", str(self.data)], catch_exceptions=False, **settings)
        assert result.exit_code == status, result.output
        return result.output

    def version(self):
        return json.loads(self.run("prices history --json"))["versions"][0]["version"]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.write(a=1, b=2)
    return site


def quotes(daemon, *models):
    return [daemon.quota.Quote(QuoteRequest(model=model, usage=USAGE)).quota for model in models]


def test_a_hold_commits_at_its_own_price_after_a_change_and_a_restart(site):
    def reserve(daemon):
        return daemon.quota.Reserve(ReserveRequest(account="x", model="a", estimate=USAGE)).reservation_id

    def commit(daemon, reservation):
        return daemon.quota.Commit(CommitRequest(reservation_id=reservation, usage=USAGE)).charged_quota

    with site.serving() as daemon:
        daemon.create("x", 10_000)
        early = [reserve(daemon) for _ in range(3)]
        site.run("prices set a model_ratio=3")
        late = reserve(daemon)
        assert commit(daemon, early[0]) == 100
        daemon.kill()
    with site.serving() as daemon:
        site.run("prices remove a")
        assert commit(daemon, early[1]) == 100
    with site.serving() as daemon:
        assert [commit(daemon, early[2]), commit(daemon, late)] == [100, 300]
    site.run("audit")


def test_set_history_diff_and_rollback(site):
    with site.serving() as daemon:
        assert "input 2 -> 20 TENFOLD" in site.run("prices set a model_ratio=10 --note oops")
        assert "Version 2 is still" in site.run("prices set a model_ratio=10")
        assert "Version 2 is still" in site.run("prices set a model_ratio=5 --dry-run")
        assert "negative" in site.run("prices set a model_ratio=-1", status=1)
        assert "'default'" in site.run("prices set default group_ratio=", status=1)
        assert site.run("prices diff") == site.run("prices diff 1 2") == site.run("prices diff FILE")
        assert quotes(daemon, "a") == [1000]
        assert "unknown price version 9" in site.run("prices rollback 9", status=1)
        site.run("prices rollback 1")
        assert quotes(daemon, "a") == [100]
        notes = [version["note"] for version in json.loads(site.run("prices history --json"))["versions"]]
        assert notes == ["roll back to version 1", "oops", "--prices"]


def test_quote_uses_the_daemons_prices_and_says_so(site):
    with site.serving() as daemon:
        site.run("prices set a model_ratio=3")
        quoted = json.loads(site.run("quote a --input 100 --json", env={"QUOTAD_PRICES": str(site.file)}))
        assert (quoted["quota"], quoted["source"]) == (300, f"version 2 of the daemon on {site.data}")
        lines = daemon.quota.Quote(QuoteRequest(model="a", usage=USAGE)).itemisation.lines
        assert [line["dollars"] for line in quoted["lines"]] == [line.dollars for line in lines]
        assert "100 points" in site.run("quote a --input 100 --price-version 1")
        assert "100 points" in site.run("quote a --input 100 --prices FILE")
        daemon.kill()
        assert "Prices: the defaults" in site.run("quote gpt-4o")
        assert "no daemon" in site.run("prices set a input=1", status=1)


def test_a_quote_for_an_account_is_what_it_would_be_charged(site):
    with site.serving() as daemon:
        site.run("prices set vip group_ratio=0.5")
        daemon.create("member", 10_000, group="vip")
        daemon.create("partner", 10_000, ratios={"*": "0.25"})
        for account, quota in (("member", 50), ("partner", 25)):
            charge = ChargeRequest(request_id="r", account=account, model="a", usage=USAGE)
            quoted = json.loads(site.run(f"quote a --input 100 --account {account} --json"))
            assert quoted["quota"] == daemon.quota.Charge(charge).charged_quota == quota
        assert "100 points" in site.run("quote a --input 100 --account member --group default")
        assert "Prices: version 1 of" in site.run("quote a --input 100 --account partner --price-version 1")
        assert 'unknown account "nobody"' in site.run("quote a --account nobody", status=1)
        assert "leave out" in site.run("quote a --account member --prices FILE", status=2)
    assert "no daemon" in site.run("quote a --account member", status=1)


def test_an_import_shows_its_changes_and_waits_for_a_yes(site):
    with site.serving() as daemon:
        site.run("prices set vip group_ratio=0.5")
        site.write(a=0.001, c=3)
        shown = site.run("prices import FILE", status=1, input="")
        assert all(words in shown for words in ("- model b", "+ model c", "2 -> 0.002 TENFOLD", "--yes"))
        site.run("prices import FILE", status=1, input="n\n")
        assert site.version() == 2
        site.run("prices import FILE --merge", input="y\n")
        assert quotes(daemon, "a", "b", "c") == [1, 200, 300]
        assert json.loads(site.run("prices import FILE --yes --json"))["price_version"] == 4
        assert refusal_of(daemon.quota.Quote, QuoteRequest(model="b", usage=USAGE)).reason == "UNKNOWN_MODEL"
        assert json.loads(site.run("prices list --json"))["groups"] == {"default": "1", "vip": "0.5"}
        site.write(a=1, c=-3)
        assert "'c': -3 is negative" in site.run("prices import FILE --yes", status=1)
        assert site.version() == 4


def test_the_daemon_refuses_a_bad_or_stale_book(site):
    with site.serving() as daemon:
        document = daemon.admin.GetPrices(GetPricesRequest()).document
        bad = SetPricesRequest(document=document.replace(b'"2"', b'"-2"'), base_version=1)
        assert "model 'b'" in refusal_of(daemon.admin.SetPrices, bad).message
        stale = SetPricesRequest(document=read({"ModelPrice": {"z": 1}}).document, base_version=7)
        assert refusal_of(daemon.admin.SetPrices, stale).reason == "PRICES_CHANGED"
        assert quotes(daemon, "b") == [200]


def test_a_restart_keeps_live_changes_and_merges_the_files(site):
    with site.serving():
        site.run("prices set a model_ratio=3")
    with site.serving() as daemon:
        assert (quotes(daemon, "a", "b"), site.version()) == ([300, 200], 2)
    for ratio in (4, 5):
        site.write(a=1, b=ratio, c=6)
        with site.serving() as daemon:
            assert quotes(daemon, "a", "b", "c") == [300, ratio * 100, 600]


@pytest.mark.parametrize(("way_out", "kept"), [("prices import FILE --yes", 400), ("prices export FILE", 300)])
def test_a_conflict_refuses_to_start_and_its_way_out_works(site, way_out, kept):
    with site.serving():
        site.run("prices set a model_ratio=3")
    site.write(a=4, b=2)
    with pytest.raises(StartError, match=r"prices: model 'a'\. Start without --prices"), site.serving():
        pass
    with site.serving(with_file=False) as daemon:
        assert quotes(daemon, "a") == [300]
        site.run(way_out)
    with site.serving() as daemon:
        assert quotes(daemon, "a") == [kept]


def test_a_restart_does_not_undo_a_rollback(site):
    with site.serving():
        site.write(a=1000, b=2)
        site.run("prices import FILE --yes")
        site.run("prices rollback 1")
    with pytest.raises(StartError, match="model 'a'"), site.serving():
        pass


def test_a_first_file_replaces_the_defaults_and_keeps_live_changes(site):
    with site.serving(with_file=False):
        site.run("prices set mine input=4")
    with site.serving():
        book = json.loads(site.run("prices list --json"))
        assert (list(book["models"]), book["groups"]["relay"]) == (["a", "b", "mine"], "0.3")


def test_a_quote_with_deeply_nested_models_is_refused_on_both_ports(site):
    usage = USAGE
    for _ in range(9):
        usage = {"other_models": [{"model": "a", "usage": usage}]}
    with site.serving() as daemon, grpc.insecure_channel(DataDirectory(daemon.data).admin_target) as admin:
        for stub in (daemon.quota, QuotaServiceStub(admin)):
            with pytest.raises(grpc.RpcError, match="nested") as refused:
                stub.Quote(QuoteRequest(model="a", usage=usage))
            assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert quotes(daemon, "a") == [100]
