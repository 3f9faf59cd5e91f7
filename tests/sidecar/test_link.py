"""The link's addresses, TLS, flags and bad input."""

import contextlib

import grpc
import pytest
import trustme

from quotad.bench.fleet import sidecar_flags
from quotad.journal.v1.journal_pb2 import Records
from quotad.link.v1 import link_pb2, link_pb2_grpc
from quotad.v1.history_pb2 import FindReceiptsRequest
from tests.support.calls import commit, eventually, reserve
from tests.support.daemon import refusal_of, run_cli, running
from tests.support.fleet import lease

RECEIPT = {"account": 1, "quota": 5, "terms": {"price_version": 1, "model": "unit", "group": "default"}}


def test_it_moves_to_the_next_address_and_uses_mutual_tls(tmp_path):
    issuer = trustme.CA()
    issuer.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "both.pem")
    with running("--tls-cert", pem, "--tls-key", pem, "--tls-client-ca", ca) as authority:
        flags = sidecar_flags(authority.data, authority.address, "east")
        tls = "--upstream-ca", ca, "--upstream-cert", pem, "--upstream-key", pem
        with running("--upstream", f"unix:{tmp_path}/nobody.sock", *flags, *tls, token=authority.token) as sidecar:
            assert sidecar.balance(authority.create("alice", 7)).balance_quota == 7


def test_history_has_a_sidecars_receipt_under_the_ids_that_its_caller_saw(tmp_path):
    with contextlib.ExitStack() as stack:
        (prices := tmp_path / "p.json").write_text('{"ModelRatio": {"unit": 1}, "CompletionRatio": {"unit": 1}}')
        authority = stack.enter_context(running("--history", "eager", "--prices", prices))
        flags = sidecar_flags(authority.data, authority.address, "east")
        sidecar = stack.enter_context(running(*flags, token=authority.token))
        lease(sidecar, authority.create("alice", 10**6))
        hold = sidecar.quota.Reserve(reserve("alice", 100))
        receipt_id = sidecar.quota.Commit(commit(hold, 60)).receipt_id

        def found(id):
            with contextlib.suppress(grpc.RpcError):
                return authority.admin.FindReceipts(FindReceiptsRequest(id=id)).receipts[0]

        receipt = eventually(lambda: found(receipt_id))
        assert (receipt.receipt_id, receipt.node, receipt.adjustment_quota) == (receipt_id, "east", -40)
        assert found(hold.reservation_id) == receipt


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--upstream 127.0.0.1:1", "needs --upstream-token-file"),
        ("--upstream-token-file token", "need --upstream"),
        ("--upstream nowhere --upstream-token-file token", "is not HOST:PORT"),
        ("--upstream unix:none --upstream-token-file missing", "cannot read missing"),
        ("--upstream unix:none --upstream-token-file token --upstream-ca token", "is not a PEM file"),
        ("--upstream unix:none --upstream-token-file token --prices token", "--prices is for the authority"),
    ],
)
def test_bad_flags_are_named_before_anything_is_made(tmp_path, flags, complaint):
    (tmp_path / "token").write_text("qd_x\n")
    status = 2 if "need" in complaint or "--prices" in complaint else 1
    assert complaint in run_cli("serve", "--listen", "127.0.0.1:0", *flags.split(), cwd=tmp_path, status=status).stderr
    assert not (tmp_path / "quotad-data").exists()


def test_a_bad_report_is_booked_up_to_the_bad_record_and_only_once(fleet):
    fleet.authority.create("alice", 100)
    fleet.sidecar_flags("east")
    header = [("authorization", "Bearer " + (fleet.authority.data / "node.token").read_text().strip())]
    good = [{"account_created": {"name": "alice"}}, {"receipt": RECEIPT | {"usage": {"input_tokens": 5}}}]
    bad_records = [
        {"receipt": RECEIPT},
        {"receipt": RECEIPT | {"usage": {}, "quota": -5}},
        {"receipt": RECEIPT | {"usage": {}, "account": 2}},
        {"reserved": {"account": 1}},
    ]
    with grpc.insecure_channel(fleet.authority.address) as channel:
        link = link_pb2_grpc.LinkServiceStub(channel)
        for node, bad in enumerate(bad_records, 1):
            records = Records(records=[*good, bad, good[1]]).SerializeToString()
            request = link_pb2.SyncRequest(
                node=node, key=bytes(16), name="n", after={}, records=records, link_version=1
            )
            assert "record 3 of the report" in refusal_of(link.Sync, request, metadata=header).message
            assert link.Sync(request, metadata=header).reported.sequence == 2
            assert fleet.authority.balance("alice").balance_quota == 100 - 5 * node
        request.key = b"x" * 16
        assert refusal_of(link.Sync, request, metadata=header).reason == "FOREIGN_NODE"
        request.link_version = 3
        newer = refusal_of(link.Sync, request, metadata=header)
        assert (newer.reason, newer.code) == ("LINK_VERSION", grpc.StatusCode.FAILED_PRECONDITION)
    assert "4 nodes are named" in fleet.authority.cli("node", "retire", "n", status=1).stderr
    assert "unknown node" in fleet.authority.cli("node", "drain", "x", status=1).stderr
