"""Each bad request is refused with its cause, and changes nothing."""

import grpc
import pytest

from quotad.v1 import admin_pb2, quota_pb2
from quotad.v1.quota_pb2 import ChargeRequest, CommitRequest, QuoteRequest, ReleaseRequest
from tests.support.calls import charge, commit, reserve, standing, usage
from tests.support.daemon import refusal_of

LARGEST = 2**63 - 1
BAD_REQUESTS = [
    (lambda a, h: reserve("nobody"), "UNKNOWN_ACCOUNT", "nobody"),
    (lambda a, h: reserve(""), "INVALID_FIELD", "account"),
    (lambda a, h: reserve("é" * 200), "INVALID_FIELD", "256 bytes"),
    (lambda a, h: reserve(a, model="Unit"), "UNKNOWN_MODEL", "Unit"),
    (lambda a, h: reserve(a, model="100% \n{model}"), "UNKNOWN_MODEL", "100% \n{model}"),
    (lambda a, h: reserve(a, model=""), "INVALID_FIELD", "model"),
    (lambda a, h: reserve(a, group="vip"), "UNKNOWN_GROUP", "vip"),
    (lambda a, h: reserve(a, -1), "INVALID_USAGE", "input_tokens"),
    (lambda a, h: reserve(a, LARGEST, LARGEST), "AMOUNT_OVERFLOW", ""),
    (lambda a, h: reserve(a, ttl={"seconds": -1}), "INVALID_FIELD", "ttl"),
    (lambda a, h: reserve(a, ttl={"seconds": 7 * 86_400, "nanos": 1}), "INVALID_FIELD", "ttl"),
    (lambda a, h: reserve(a, tags={str(n): "" for n in range(33)}), "INVALID_FIELD", "tags"),
    (lambda a, h: reserve(a, tags={"k": "v" * 257}), "INVALID_FIELD", "tags.value"),
    (lambda a, h: commit(h, 5, -1), "INVALID_USAGE", "output_tokens"),
    (lambda a, h: commit(h, LARGEST, 1), "AMOUNT_OVERFLOW", ""),
    (lambda a, h: CommitRequest(reservation_id=h.reservation_id), "INVALID_FIELD", "usage"),
    (lambda a, h: CommitRequest(reservation_id=h.reservation_id[:-1], usage={}), "UNKNOWN_RESERVATION", ""),
    (lambda a, h: ReleaseRequest(reservation_id="x" * 100_000), "UNKNOWN_RESERVATION", "xxx"),
    (lambda a, h: charge(a, ""), "INVALID_FIELD", "request_id"),
    (lambda a, h: ChargeRequest(request_id="c", account=a, flat={"quota": -5, "label": "x"}), "INVALID_FIELD", "quota"),
    (
        lambda a, h: ChargeRequest(request_id="c", account=a, model="image", usage={"calls": 2**62}),
        "AMOUNT_OVERFLOW",
        "",
    ),
    (lambda a, h: QuoteRequest(model="unit", usage=usage(1), price_version=9), "UNKNOWN_PRICE_VERSION", "9"),
    (lambda a, h: quota_pb2.GetBalanceRequest(account="nobody"), "UNKNOWN_ACCOUNT", "nobody"),
]


@pytest.mark.parametrize(("make", "reason", "named"), BAD_REQUESTS)
def test_a_bad_request_names_its_cause(daemon, account, make, reason, named):
    request = make(account, daemon.quota.Reserve(reserve(account)))
    refusal = refusal_of(getattr(daemon.quota, request.DESCRIPTOR.name.removesuffix("Request")), request)
    assert refusal.reason == reason
    assert named in refusal.message
    assert standing(daemon, account) == (1000, 100, 900)


@pytest.mark.parametrize("garbage", [b"\xff", b"\x12\x05ab", b"\x12\x02\xc3\x28", b"\x00\x00"])
def test_a_malformed_message_is_refused(daemon, garbage):
    with grpc.insecure_channel(daemon.address) as channel:
        method = channel.unary_unary("/quotad.v1.QuotaService/Reserve")
        refusal = refusal_of(method, garbage, metadata=[("authorization", f"Bearer {daemon.token}")])
    assert (refusal.code, refusal.reason) == (grpc.StatusCode.INVALID_ARGUMENT, "MALFORMED_MESSAGE")
    assert "ReserveRequest" in refusal.message


def test_a_wrong_token_is_refused(daemon, account):
    for header in ["Bearer wrong", "Bearer ", daemon.token, f"Basic {daemon.token}", f"Bearer {daemon.token}x"]:
        refusal = refusal_of(daemon.quota.Reserve, reserve(account), metadata=[("authorization", header.strip())])
        assert (refusal.code, refusal.reason) == (grpc.StatusCode.UNAUTHENTICATED, "INVALID_TOKEN")
    assert standing(daemon, account) == (1000, 0, 1000)


def test_no_balance_wraps(daemon):
    account = daemon.create("extreme", LARGEST)
    one_more = admin_pb2.CreditRequest(id="c", account=account, quota=1)
    assert refusal_of(daemon.admin.Credit, one_more).reason == "AMOUNT_OVERFLOW"
    for request_id in "ab":
        daemon.quota.Charge(charge(account, request_id, LARGEST))
    assert refusal_of(daemon.quota.Charge, charge(account, "c", 2)).reason == "AMOUNT_OVERFLOW"
    assert daemon.balance(account).balance_quota == -LARGEST
