"""Both services on the HTTP port of a real daemon."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from connectrpc.client import ConnectClientSync
from connectrpc.code import Code
from connectrpc.compat import google_protobuf_binary_codec, google_protobuf_json_codec
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from google.protobuf.message_factory import GetMessageClass
from openapi_spec_validator import validate

from tests.support.access import RPCS, new_account, reservation, unique
from tests.support.calls import eventually
from tests.support.daemon import running
from tests.support.web import HTTP, fetch, new_token, post, scrape, url_of


def test_a_request_is_billed(site):
    daemon, account = site.daemon, unique()
    assert post(daemon, "CreateAccounts", site.admin.secret, **new_account(account, 100))[::2] == (200, {})
    hold = post(daemon, "Reserve", daemon.token, **reservation(account, 30))[2]
    assert (hold["held_quota"], hold["available_quota"], hold["waived_reason"]) == ("30", "70", "")
    receipt = post(daemon, "Commit", daemon.token, reservation_id=hold["reservation_id"], usage={"input_tokens": 7})[2]
    assert (receipt["charged_quota"], receipt["adjustment_quota"], receipt["marks"]) == ("7", "-23", [])
    assert daemon.balance(account).balance_quota == 93
    assert scrape(daemon, site.admin.secret)["quotad_call_duration_seconds_count"] >= 2


def test_a_misspelt_field_holds_nothing(site):
    account = site.admin.create(unique(), 100)
    asked = reservation(account) | {"estimate": {"input_tokens": 10, "output_tokenz": 50}}
    status, _, error = post(site.daemon, "Reserve", site.daemon.token, **asked)
    assert (status, error["code"], error["reason"]) == (400, "invalid_argument", "INVALID_FIELD")
    assert "estimate.output_tokenz" in error["message"] and site.daemon.balance(account).held_quota == 0


def test_a_refusal_has_its_status_reason_and_delay(site):
    daemon, poor, slow = (
        site.daemon,
        site.admin.create(unique(), 1),
        site.admin.create(unique(), 99, requests_per_minute=1),
    )
    status, headers, error = post(daemon, "Reserve", daemon.token, **reservation(poor))
    assert (status, error["reason"], error["metadata"]["needed"]) == (429, "INSUFFICIENT_QUOTA", "10")
    assert "Retry-After" not in headers
    status, headers, error = [post(daemon, "Reserve", daemon.token, **reservation(slow)) for _ in range(2)][-1]
    assert (status, error["reason"]) == (429, "RATE_LIMITED")
    assert 0 <= int(headers["Retry-After"]) * 1000 - error["retry_after_ms"] < 1000
    assert post(daemon, "Reserve", daemon.token, **reservation("nobody"))[0] == 404
    assert post(daemon, "CreateAccounts", site.admin.secret, **new_account(poor))[0] == 409
    assert post(daemon, "Credit", daemon.token, id="a", account=poor, quota=1)[0] == 403


def test_every_method_is_served_described_and_needs_a_token(site):
    described = fetch(site.daemon, "/openapi.json").json()
    validate(described)
    assert {path.rpartition("/")[2] for path in described["paths"]} == set(RPCS)
    assert "output limit" in described["components"]["schemas"]["Usage"]["properties"]["output_tokens"]["description"]
    for name in [name for name, rpc in RPCS.items() if not rpc.server_streaming]:
        status, headers, error = post(site.daemon, name, "qd_wrong")
        assert (status, headers["WWW-Authenticate"], error["reason"]) == (401, "Bearer", "INVALID_TOKEN"), name


def test_what_is_not_a_call_is_told_why(site):
    path, token = "/quotad.v1.QuotaService/Reserve", site.daemon.token
    assert fetch(site.daemon, path, token).status == 405
    assert fetch(site.daemon, path + "s", token, "POST").status == 404
    form = fetch(site.daemon, path, token, "POST", {"Content-Type": "application/x-www-form-urlencoded"}, body="{}")
    assert (form.status, form.headers["Accept-Post"]) == (415, "application/json, application/proto")
    late = {"Content-Type": "Application/JSON; charset=utf-8", "Connect-Timeout-Ms": "0"}
    assert fetch(site.daemon, path, token, "POST", late, body="{}").status == 504


def test_by_default_the_port_only_reads_as_an_admin_and_billing_can_be_kept_off():
    with running(*HTTP, "--no-http-quota") as daemon:
        admin = new_token(daemon, "admin")
        unary = [name for name, rpc in RPCS.items() if not rpc.server_streaming]
        served = {name for name in unary if post(daemon, name, admin)[2].get("reason") != "NOT_SERVED_ON_HTTP"}
    assert {"GetAccount", "ListTokens", "ReportUsage"} <= served
    assert served.isdisjoint({"Credit", "CreateToken", "SetPrices", "Reprice", "RebuildHistory", "Reserve", "Quote"})
    assert [name for name in served if re.match("Create|Set|Update|Delete|Revoke|Import", name)] == []


def test_a_sidecar_serves_only_billing(site, tmp_path):
    account, token_file = site.admin.create(unique(), 1000), tmp_path / "node.token"
    token_file.write_text(site.client("node").secret)
    flags = (
        "--upstream",
        site.daemon.address,
        "--upstream-token-file",
        token_file,
        "--node-name",
        "east",
        "--http-admin",
    )
    with running(*HTTP, *flags, token=site.daemon.token) as sidecar:
        hold = post(sidecar, "Reserve", site.daemon.token, **reservation(account))[2]
        post(sidecar, "Commit", site.daemon.token, reservation_id=hold["reservation_id"], usage={"input_tokens": 4})
        eventually(lambda: post(sidecar, "GetBalance", site.daemon.token, account=account)[2]["balance_quota"] == "996")
        assert post(sidecar, "ListAccounts", site.admin.secret)[0] == 404


@pytest.mark.parametrize("codec", [google_protobuf_binary_codec, google_protobuf_json_codec])
def test_the_official_client_calls_streams_and_reads_refusals(site, codec):
    account, viewer = site.admin.create(unique(), 100, low_balance_quota=95), site.client("viewer")

    def call(name, token, **fields):
        rpc = RPCS[name]
        takes, gives = GetMessageClass(rpc.input_type), GetMessageClass(rpc.output_type)
        shape = StreamType.SERVER_STREAM if rpc.server_streaming else StreamType.UNARY
        method = MethodInfo(
            name=name,
            service_name=rpc.containing_service.full_name,
            input=takes,
            output=gives,
            idempotency_level=IdempotencyLevel.UNKNOWN,
            stream_type=shape,
        )
        execute = client.execute_server_stream if rpc.server_streaming else client.execute_unary
        return execute(request=takes(**fields), method=method, headers={"authorization": f"Bearer {token}"})

    with ConnectClientSync(url_of(site.daemon), codec=codec(), timeout_ms=30_000) as client:
        flat = {"quota": 10, "label": "é\n"}
        assert call("Charge", site.daemon.token, request_id="r", account=account, flat=flat).available_quota == 90
        with pytest.raises(ConnectError) as refused:
            call("Reserve", site.daemon.token, **reservation(account, 91))
        assert refused.value.code == Code.RESOURCE_EXHAUSTED
        assert [detail.type_name for detail in refused.value.details] == ["google.rpc.ErrorInfo"]
        assert len(list(call("WatchAlerts", viewer.secret, after_sequence=0, under=account, past_only=True))) == 1
        alerts = call("WatchAlerts", viewer.secret, after_sequence=0, under=account)
        assert next(alerts).alert.quota == 90
        site.admin.RevokeToken(name=viewer.name)
        with pytest.raises(ConnectError) as ended:
            next(alerts)
        assert ended.value.code == Code.UNAUTHENTICATED


@pytest.mark.parametrize("flags", [[], ["--http2"], ["--http1.0"], ["-H", "Transfer-Encoding: chunked"]], ids=str)
def test_curl_sends_a_large_batch(site, flags, tmp_path):
    account = site.admin.create(unique(), 10**6)
    operations = [{"reserve": reservation(account) | {"tags": {"note": "x" * 250}}}] * 3200
    Path(tmp_path, "batch").write_text(json.dumps({"operations": operations}))
    command = ["curl", "-sS", "--noproxy", "*", *flags, "-H", f"authorization: Bearer {site.daemon.token}"]
    command += ["--json", f"@{tmp_path}/batch", f"{url_of(site.daemon)}/quotad.v1.QuotaService/Batch"]
    results = json.loads(subprocess.check_output(command))["results"]
    assert [result["reserve"]["held_quota"] for result in results] == ["10"] * 3200
