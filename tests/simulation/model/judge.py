"""Compares one of the ledger's answers with the model's."""

from collections import Counter

from google.protobuf.timestamp_pb2 import Timestamp

from quotad.v1.errors_pb2 import Status
from quotad.v1.quota_pb2 import ChargeResponse, CommitResponse, ExtendResponse, ReleaseResponse, ReserveResponse
from tests.simulation.model import admin, gateway, reads, repricing
from tests.simulation.model.prices import Refusal

OUTCOMES = {"CommitRequest": "committed", "ReleaseRequest": "released"}
GATEWAY = {
    "ReserveRequest": (gateway.reserve, ReserveResponse()),
    "CommitRequest": (gateway.commit, CommitResponse()),
    "ReleaseRequest": (gateway.release, ReleaseResponse()),
    "ExtendRequest": (gateway.extend, ExtendResponse()),
    "ChargeRequest": (gateway.charge, ChargeResponse()),
}
ADMIN = {
    "CreateAccountsRequest": admin.create_accounts,
    "UpdateAccountRequest": admin.update_account,
    "SetAccountTemplateRequest": admin.set_account_template,
    "SetPlanRequest": admin.set_plan,
    "DeletePlanRequest": admin.delete_plan,
    "CreditRequest": admin.credit,
    "DebitRequest": admin.debit,
    "CreateGrantRequest": admin.create_grant,
    "CancelGrantRequest": admin.cancel_grant,
    "RefundRequest": admin.refund,
    "ExpireReservationRequest": admin.expire_reservation,
    "SetPricesRequest": admin.set_prices,
    "RepriceRequest": repricing.reprice,
    "GetAccountRequest": reads.get_account,
    "ListAccountsRequest": reads.list_accounts,
    "ListReservationsRequest": reads.list_reservations,
    "GetPricesRequest": reads.get_prices,
}


def judge(books, request, seen):
    """Runs the request on the model. `seen` is the ledger's response, or a Status if it refused."""
    kind, refused = type(request).__name__, isinstance(seen, Status)
    try:
        if kind in GATEWAY:
            command, blank = GATEWAY[kind]
            expected = command(books, request, blank if refused else seen)
        else:
            expected = ADMIN[kind](books, request)
        books.start_windows()
    except Refusal as refusal:
        assert refused and seen.reason in refusal.reasons, f"the model refuses with one of {refusal.reasons}"
        if outcome := seen.metadata.get("outcome"):
            settled_by = type(books.holds[request.reservation_id].settled_by).__name__
            assert outcome == OUTCOMES[settled_by], f"the outcome is {outcome}, and the model has a {settled_by}"
    else:
        assert not refused, f"the model answers {expected}"
        _compare(expected, seen, "response")


def _compare(expected, seen, place):
    """A dict names the fields to compare, a Counter is a whole map, and a set allows any of its members."""
    if isinstance(expected, Counter):
        assert expected == dict(seen), f"{place} is {seen}, and the model has {expected}"
    elif isinstance(expected, dict):
        for field, value in expected.items():
            if value != (found := getattr(seen, field)):
                _compare(value, found, f"{place}.{field}")
    elif isinstance(expected, list):
        assert len(expected) == len(seen), f"{place} has {len(seen)} entries, and the model has {expected}"
        for index, value in enumerate(expected):
            _compare(value, seen[index], f"{place}[{index}]")
    else:
        seen = seen.ToMilliseconds() if isinstance(seen, Timestamp) else seen
        allowed = expected if isinstance(expected, set) else {expected}
        assert seen in allowed, f"{place} is {seen!r}, and the model has {expected!r}"
