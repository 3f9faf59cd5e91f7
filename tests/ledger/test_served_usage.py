"""Served usage is billed once, at the price of what was used, however late or untidy its Commit or Charge is."""

import pytest

from quotad.v1.admin_pb2 import SetPricesRequest
from quotad.v1.quota_pb2 import ChargeRequest, ExtendRequest, ReleaseRequest
from tests.ledger.desk import DAY_MS, HOUR_MS, RICH, Desk, charge, commit, reserve
from tests.simulation.price_books import DOCUMENTS


def test_a_resent_charge_gets_its_first_answer_or_books_nothing(desk):
    first = desk.ask(charge("c"))
    desk.ask(charge("other"))
    desk.restart(HOUR_MS - 1000)
    assert desk.ask(charge("c", age={"seconds": 3599})) == first
    assert desk.ask(charge("unsent", age={"seconds": 3599})).charged_quota == 10
    desk.wait(2 * HOUR_MS)
    assert desk.ask(charge("c", age={"seconds": 3 * 3600})).reason == "CHARGE_TOO_OLD"
    assert desk.ask(charge("c", age={"seconds": 2**62})).reason == "CHARGE_TOO_OLD"
    assert desk.ask(charge("c", age={"seconds": -1})).reason == "INVALID_FIELD"
    assert desk.standing().account.balance_quota == RICH - 30


def test_a_longer_window_does_not_vouch_for_what_a_shorter_one_forgot():
    desk = Desk(charge_id_ms=5000)
    desk.ask(charge("c"))
    desk.wait(60_000)
    desk.limits = Desk().limits
    desk.restart()
    assert desk.ask(charge("c", age={"seconds": 60})).reason == "CHARGE_TOO_OLD"


def test_an_id_whose_hash_matches_another_record_is_still_booked(desk):
    desk.ask(charge("first"))
    desk.blocks[-1] = desk.blocks[-1]._replace(records=desk.blocks[-1].records.replace(b"first", b"other"))
    desk.ask(charge("first"))
    assert desk.standing().account.balance_quota == RICH - 20


def test_a_charge_goes_only_to_the_ledger_that_it_names(desk):
    own = f"{desk.ledger.state.identity:016x}"
    assert Desk().ask(charge("c", ledger_id=own)).reason == "WRONG_LEDGER"
    assert desk.ask(charge("c", ledger_id=own)) == desk.ask(charge("c"))


@pytest.mark.parametrize("late", [False, True])
def test_a_commit_learns_what_became_of_its_hold(late):
    desk = Desk(remembered_settlements=1)
    committed, released, last = (desk.ask(reserve()).reservation_id for _ in range(3))
    desk.wait(HOUR_MS * late)
    for request in commit(committed), ReleaseRequest(reservation_id=released), ReleaseRequest(reservation_id=last):
        desk.ask(request)
    desk.restart()
    refusals = [desk.ask(commit(id)) for id in (committed, released, last)]
    assert [(refusal.reason, refusal.metadata["outcome"]) for refusal in refusals] == [
        ("ALREADY_SETTLED", "committed"),
        ("ALREADY_SETTLED", "released"),
        ("SETTLEMENT_CONFLICT", "released"),
    ]


def test_a_hold_that_was_forgotten_unsettled_is_never_called_committed(desk):
    id = desk.ask(reserve()).reservation_id
    desk.wait(HOUR_MS)
    desk.wait(DAY_MS)
    assert desk.ask(commit(id)).reason == "RESERVATION_TOO_OLD"


def test_tags_and_labels_are_cut_alike_on_every_retry(desk):
    tags = {"": "dropped", "a": "é" * 200, "b" * 300: "1", "b" * 301: "2"} | {f"t{n:02}": "" for n in range(40)}
    id = desk.ask(reserve()).reservation_id
    flat = ChargeRequest(request_id="c", account="rich", flat={"quota": 5, "label": "x" * 257}, estimated=True)
    for request, marks in (commit(id, tags=tags), ["truncated"]), (flat, ["truncated", "estimated"]):
        assert (answer := desk.ask(request)).marks == marks
        assert desk.ask(request) == answer
    tagged, labelled = desk.records("receipt")
    assert dict(tagged.tags) == {"a": "é" * 128, "b" * 256: "2"} | {f"t{n:02}": "" for n in range(29)}
    assert labelled.label == "x" * 256


@pytest.mark.parametrize("believed", [{"ignore_extends": True}, {"model": "chat", "group": "default"}])
def test_an_extend_whose_reply_was_lost_does_not_change_the_price(desk, believed):
    id = desk.ask(reserve()).reservation_id
    desk.ask(SetPricesRequest(document=DOCUMENTS["dearer"], base_version=1))
    assert desk.ask(ExtendRequest(reservation_id=id, model="new", group="half")).held_quota
    desk.restart()
    answer = desk.ask(commit(id, 1000, **believed))
    assert (answer.charged_quota, answer.marks) == (1000, [])


def test_a_late_commit_has_the_prices_and_tags_of_its_hold(desk):
    id = desk.ask(reserve(request_id="r", tags={"job": "a"})).reservation_id
    desk.wait(HOUR_MS)
    assert len(desk.ledger.state.reservations) == 0
    desk.ask(SetPricesRequest(document=DOCUMENTS["dearer"], base_version=1))
    desk.restart()
    assert desk.ask(commit(id, -1)).reason == "INVALID_USAGE"
    answer = desk.ask(commit(id, 1000))
    assert (answer.charged_quota, answer.adjustment_quota, answer.marks) == (1000, 990, ["late"])
    (receipt,) = desk.records("receipt")
    assert (receipt.request_id, dict(receipt.tags)) == ("r", {"job": "a"})
