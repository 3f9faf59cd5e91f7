import pytest

from quotad.ledger.records.snapshot_read import load
from quotad.ledger.state.state import siphash_128
from quotad.v1.admin_pb2 import ExpireReservationRequest, RefundRequest
from quotad.v1.quota_pb2 import CommitRequest, ExtendRequest, ReleaseRequest
from tests.ledger.desk import RICH, Desk, commit, reserve
from tests.simulation.disks import saved

# From vectors.h of Aumasson and Bernstein's reference SipHash (CC0), by length. Key and message are bytes 0, 1, 2...
SIPHASH_2_4_128 = {
    8: "3b62a9ba6258f5610f83e264f31497b4",
    9: "264499060ad9baabc47f8b02bb6d71ed",
    10: "00110dc378146956c95447d3f3d0fbba",
    11: "0151c568386b6677a2b4dc6f81e5dc18",
    12: "d626b266905ef35882634df68532c125",
    13: "9869e247e9c08b10d029934fc4b952f7",
    14: "31fcefac66d7de9c7ec7485fe4494902",
    15: "5493e99933b0a8117e08ec0f97cfc3d9",
    16: "6ee2a4ca67b054bbfd3315bf85230577",
    17: "473d06e8738db89854c066c47ae47740",
    24: "2db479ae78bd50d8882a8a178a6132ad",
    63: "5150d1772f50834a503e069a973fbd7c",
}


@pytest.mark.parametrize("length", SIPHASH_2_4_128)
def test_the_hash_is_siphash(length):
    assert siphash_128(bytes(range(16)), bytes(range(length)), True).hex() == SIPHASH_2_4_128[length]


@pytest.mark.parametrize("length", range(8, 34))
def test_every_byte_changes_the_shorter_hash(length):
    message = bytes(range(length))
    altered = [message[:at] + b"\xff" + message[at + 1 :] for at in range(length)]
    digests = {siphash_128(bytes(16), each, False) for each in [message, message + b"\0", *altered]}
    assert len(digests) == length + 2


def reasons_for(desk, id):
    others = (ReleaseRequest, ExtendRequest, ExpireReservationRequest)
    return {desk.ask(request).reason for request in [commit(id), *(kind(reservation_id=id) for kind in others)]}


def test_no_altered_id_is_accepted(desk):
    id, neighbour = (desk.ask(reserve()).reservation_id for _ in range(2))
    node, start, sequence, tag = id.split("-")
    altered = {id[:at] + other + id[at + 1 :] for at in range(len(id) + 1) for other in ["", *"0123456789abcdefA- é\0"]}
    altered |= {id[:length] for length in range(len(id))}
    altered |= {f"{node}-{start}-{other}-{tag}" for other in (neighbour.split("-")[2], f"0{sequence}", "f" * 40)}
    altered |= {id.upper(), id * 1000, f" {id}"}
    assert set().union(*(reasons_for(desk, other) for other in altered - {id})) == {"UNKNOWN_RESERVATION"}
    assert desk.standing().account.held_quota == 20
    assert desk.ask(commit(id)).charged_quota == 10


def test_receipt_ids_and_reservation_ids_do_not_stand_for_each_other(desk):
    id = desk.ask(reserve()).reservation_id
    assert reasons_for(desk, desk.ask(commit(id)).receipt_id) == {"UNKNOWN_RESERVATION"}
    for receipt_id in (id, id.rpartition("-")[0]):
        assert desk.ask(RefundRequest(id="r", receipt_id=receipt_id)).reason == "UNKNOWN_RECEIPT"


def test_another_ledgers_id_is_unknown(desk):
    ours, theirs = desk.ask(reserve()).reservation_id, Desk().ask(reserve()).reservation_id
    assert ours.split("-")[2] == theirs.split("-")[2]
    assert reasons_for(desk, theirs) == {"UNKNOWN_RESERVATION"}


def test_after_a_restore_newer_ids_are_unknown_and_never_reissued(desk):
    older = desk.ask(reserve()).reservation_id
    backup = saved(desk.ledger.state)
    newer = {desk.ask(reserve()).reservation_id for _ in range(5)}
    restored = Desk(load(backup))
    assert not newer & {restored.ask(reserve()).reservation_id for _ in range(5)}
    assert set().union(*(reasons_for(restored, id) for id in newer)) == {"UNKNOWN_RESERVATION"}
    assert restored.ask(commit(older)).charged_quota == 10


def test_an_id_is_unknown_outside_the_callers_subtree(desk):
    desk.create("other")
    scope, id = desk.ledger.state.account("other"), desk.ask(reserve()).reservation_id
    assert desk.batch("commit", [commit(id)], scope)[0].status.reason == "UNKNOWN_RESERVATION"
    assert desk.ask(commit(id)).charged_quota == 10
    assert desk.batch("commit", [commit(id)], scope)[0].status.reason == "UNKNOWN_RESERVATION"


def test_a_retry_may_spell_the_providers_usage_differently(desk):
    id = desk.ask(reserve()).reservation_id
    first, again = (
        desk.ask(CommitRequest(reservation_id=id, provider_usage={"format": "USAGE_FORMAT_OPENAI_CHAT", "json": text}))
        for text in ('{"prompt_tokens":7,"completion_tokens":1}', '{"completion_tokens": 1, "prompt_tokens": 7}')
    )
    assert first == again
    assert desk.standing().account.balance_quota == RICH - 9
