"""A real gateway's exports, and the providers' responses behind its charges."""

import json

import grpc
import pytest

from quotad.importers.prices.files import read_prices
from quotad.pricing.catalogue import Catalogue
from quotad.v1.quota_pb2 import CommitRequest, ReserveRequest
from tests.pricing.conftest import SHARED_DATA
from tests.support.daemon import running

EXPORTS = SHARED_DATA / "newapi"
pytestmark = pytest.mark.skipif(not EXPORTS.is_dir(), reason="../shared/data is absent")

# What a gateway commits where the response is not JSON with a usage, by log id.
USAGES = {
    110: {"input_tokens": 9000},
    120: {"characters": 240},
    121: {"input_tokens": 41, "audio_output_tokens": 167},
    122: {"duration": {"seconds": 8}},
    123: {"duration": {"seconds": 4}, "options": {"size": "1792x1024"}},
    124: {},
}
# What Commit charges where that is not the gateway's charge, and the cause that reconcile must have named.
DIFFERENCES = {
    79: (None, "estimated_usage"),
    85: (1400, "service_tier"),
    96: (2970, "inference_geo"),
    108: (8350, "google_search"),
    117: (20000, "request_options"),
    121: (150000, "free_audio"),
}


@pytest.fixture(scope="module")
def daemon():
    with running("--prices", EXPORTS / "options.json") as daemon:
        daemon.create("plain", 10**9)
        daemon.create("vip", 10**9, group="vip")
        yield daemon


def charge(daemon, case, **used):
    request = ReserveRequest(
        account="vip" if case["account"].startswith("张伟") else "plain",
        model=case["model"],
        group=case["group"],
        estimate=USAGES.get(case["log_id"], {"input_tokens": 1}),
    )
    reservation = daemon.quota.Reserve(request).reservation_id
    try:
        return daemon.quota.Commit(CommitRequest(reservation_id=reservation, **used)).charged_quota
    except grpc.RpcError as error:
        assert "it has no prompt_tokens" in error.details()
        return None


def test_each_response_costs_the_same_or_reconcile_names_the_cause(daemon):
    cases = {case["log_id"]: case for case in json.loads((EXPORTS / "responses.json").read_text())}
    charges = {}
    for log_id, case in cases.items():
        response = {"format": f"USAGE_FORMAT_{case['format']}", "json": json.dumps(case["provider_response"])}
        used = {"usage": USAGES[log_id]} if log_id in USAGES else {"provider_usage": response}
        charges[log_id] = charge(daemon, case, **used)
    assert len(charges) == 60
    assert {log_id: quota for log_id, quota in charges.items() if quota != cases[log_id]["gateway_quota"]} == {
        log_id: quota for log_id, (quota, _) in DIFFERENCES.items()
    }
    told = {"calls": 1, "options": {"size": "1792x1024", "quality": "hd"}}
    assert charge(daemon, cases[117], usage=told) == cases[117]["gateway_quota"]

    report = daemon.cli_json("prices", "reconcile", EXPORTS / "log.csv")
    listed = {int(row["id"]): (row["quota"], *(reason["code"] for reason in row["reasons"])) for row in report["rows"]}
    assert listed == {log_id: DIFFERENCES[log_id] for log_id in (85, 121)}
    doubts = {doubt["code"]: doubt for doubt in report["summary"]["doubts"]}
    for log_id in DIFFERENCES.keys() - listed.keys():
        quota, code = DIFFERENCES[log_id]
        assert cases[log_id]["model"] in doubts[code]["models"]
        assert quota is None or 0 < (quota - cases[log_id]["gateway_quota"]) / doubts[code]["at_stake"] <= 1


def test_the_options_table_and_new_apis_code_give_the_prices_of_the_complete_export():
    complete, table = (
        Catalogue(read_prices(EXPORTS / name).document) for name in ("options.json", "options_table.csv")
    )
    assert table.outline.models.keys() == complete.outline.models.keys()
    assert [name for name in complete.outline.models if table.find(name).tiers != complete.find(name).tiers] == []
