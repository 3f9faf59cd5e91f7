"""`quotad serve` on both listeners, with grpcurl and a stock grpcio client."""

import json
import shutil
import subprocess

import grpc
import pytest
import trustme
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from quotad.daemon.exposure import checked_tls
from quotad.daemon.settings import Settings
from quotad.v1.quota_pb2 import BatchRequest, CommitRequest, GetBalanceRequest, ReserveRequest
from quotad.v1.quota_pb2_grpc import QuotaServiceStub
from tests.support.daemon import refusal_of, run_cli, running
from tests.wire.harness import WAIT_S

USAGE = {"input_tokens": 1000, "output_tokens": 500}
MODEL = "gpt-4o"


@pytest.fixture(scope="module", params=["native", "grpcio"])
def daemon(request):
    with running("--listener", request.param) as daemon:
        assert daemon.listener == request.param
        yield daemon


@pytest.fixture
def grpcurl(daemon):
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not installed")

    def run(*arguments, request=None, token=daemon.token):
        flags = [
            "-plaintext",
            "-H",
            f"authorization: Bearer {token}",
            *(["-d", json.dumps(request)] if request else []),
        ]
        done = subprocess.run(
            ["grpcurl", *flags, daemon.address, *arguments], capture_output=True, text=True, timeout=30
        )
        return done.stdout + done.stderr

    return run


def test_grpcurl_lists_and_describes_the_services(grpcurl):
    assert "quotad.v1.QuotaService" in grpcurl("list").split()
    described = grpcurl("describe")
    assert "rpc Reserve" in described and "rpc Watch" in described and "Failed" not in described
    assert "Unauthenticated" in grpcurl("list", token="wrong")


def test_grpcurl_reserves_commits_and_reads_a_refusal(daemon, grpcurl):
    request = {"account": daemon.create("curl", 1_000_000), "model": MODEL, "estimate": USAGE}
    held = json.loads(grpcurl("quotad.v1.QuotaService/Reserve", request=request))
    commit = {"reservation_id": held["reservation_id"], "usage": USAGE}
    assert json.loads(grpcurl("quotad.v1.QuotaService/Commit", request=commit))["charged_quota"] == held["held_quota"]
    refused = grpcurl("quotad.v1.QuotaService/Reserve", request=request | {"account": "nobody"})
    assert "NotFound" in refused and '"reason": "UNKNOWN_ACCOUNT"' in refused


def test_a_refusal_carries_its_amounts(daemon):
    request = ReserveRequest(account=daemon.create("pöor %", 7), model=MODEL, estimate=USAGE)
    refusal = refusal_of(daemon.quota.Reserve, request)
    assert (refusal.code, refusal.reason) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "INSUFFICIENT_QUOTA")
    assert (refusal.metadata["account"], refusal.metadata["available"]) == ("pöor %", "7")
    assert "pöor %" in refusal.message


def test_the_largest_batch_goes_through_compressed(daemon):
    reserve = ReserveRequest(account=daemon.create("bulk", 10**12), model=MODEL, estimate=USAGE)
    batch = BatchRequest(operations=[{"reserve": reserve}] * 8192)
    results = daemon.quota.Batch(batch, compression=grpc.Compression.Gzip).results
    assert len({result.reserve.reservation_id for result in results}) == 8192
    last = results[-1].reserve
    assert daemon.quota.Commit(CommitRequest(reservation_id=last.reservation_id, usage=USAGE)).adjustment_quota == 0


def test_mutual_tls_and_a_clean_stop(kind, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    flags = ["--tls-cert", tmp_path / "server.pem", "--tls-key", tmp_path / "server.pem"]
    client, trusted = authority.issue_cert("gateway.example"), authority.cert_pem.bytes()
    known = grpc.ssl_channel_credentials(trusted, client.private_key_pem.bytes(), client.cert_chain_pems[0].bytes())
    with (
        running("--listener", kind, *flags, "--tls-client-ca", tmp_path / "ca.pem") as daemon,
        grpc.secure_channel(daemon.address, known) as channel,
        grpc.secure_channel(daemon.address, grpc.ssl_channel_credentials(trusted)) as stranger,
    ):
        request, token = GetBalanceRequest(account=daemon.create("a", 5)), [("authorization", f"Bearer {daemon.token}")]
        assert QuotaServiceStub(channel).GetBalance(request, metadata=token).balance_quota == 5
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            QuotaServiceStub(stranger).GetBalance(request, metadata=token)

        watch = HealthStub(channel).Watch(HealthCheckRequest(), timeout=WAIT_S)
        assert next(watch).status == HealthCheckResponse.SERVING
        daemon.process.terminate()
        assert next(watch).status == HealthCheckResponse.NOT_SERVING
        assert daemon.process.wait(WAIT_S) == 0
        assert "Traceback" not in daemon.log.read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "0.0.0.0:0 is beyond loopback"),
        (["--tls-client-ca", "ca.pem"], "needs both --tls-cert and --tls-key"),
        (["--tls-cert", "absent.pem", "--tls-key", "absent.pem"], "cannot read the TLS file absent.pem"),
    ],
)
def test_unsafe_or_incomplete_flags_are_refused_before_anything_is_made(tmp_path, flags, cause):
    assert cause in run_cli("serve", "--data", tmp_path / "data", "--listen", "127.0.0.1:0", *flags, status=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_tls_or_the_explicit_flag_allows_any_address(tmp_path):
    pem = tmp_path / "server.pem"
    trustme.CA().issue_cert("quotad.example").private_key_and_cert_chain_pem.write_to_path(pem)
    assert checked_tls(Settings(tmp_path, allow_plaintext=True), "0.0.0.0:0") is None
    assert checked_tls(Settings(tmp_path, tls_cert=pem, tls_key=pem), "0.0.0.0:0").certificate == pem
