"""The quick share of the fleet's seeds, and bugs that they must find. `make simulate-fleet` runs many more."""

from collections import Counter

import pytest

from quotad.journal.v1.journal_pb2 import Records
from quotad.ledger.leases import lend, node_reports
from quotad.sidecar import authority, node
from tests.sidecar.fleet.run import simulate

QUICK_SEEDS = range(100)
MUST_REACH = {
    "partition", "lost message", "repeated message", "late forward", "crash", "clock set", "lost disk", "clean stop",
    "local reserve", "reserve while cut off", "recall", "relay", "retire", "adopted reservation", "overrun", "refund",
    "extend admitted", "INSUFFICIENT_QUOTA", "BUDGET_EXCEEDED", "RATE_LIMITED", "ACCOUNT_DISABLED", "last point",
}  # fmt: skip


def test_no_overspend_nothing_charged_twice_and_nothing_lost():
    reached = sum(map(simulate, QUICK_SEEDS), Counter())
    assert MUST_REACH - set(reached) == set()


def test_a_seed_repeats_exactly():
    first, second = [], []
    simulate(5, first.append)
    simulate(5, second.append)
    assert first == second != []


def inflate_leases(patch):
    take = lend.take_lease
    patch(
        lend,
        "take_lease",
        lambda ledger, account, number, quota, *more: take(ledger, account, number, quota * 20, *more),
    )


def outlast_leases(patch):
    patch(node, "DRIFT_PERCENT", -2000)


def keep_undelivered_leases(patch):
    patch(authority.Authority, "_free_undelivered", lambda *_: None)


def halve_receipts(patch):
    book = node_reports.book_report

    def halved(ledger, node, encoded):
        records = Records.FromString(encoded)
        for record in records.records:
            if record.HasField("receipt"):
                record.receipt.quota //= 2
        book(ledger, node, records.SerializeToString())

    patch(node_reports, "book_report", halved)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (inflate_leases, "is spent or held"),
        (outlast_leases, "is spent or held|disabled account"),
        (keep_undelivered_leases, "never came to rest"),
        (halve_receipts, "never came to rest|was booked as"),
    ],
)
def test_a_planted_bug_is_found(monkeypatch, plant, symptom):
    plant(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=symptom):
        for seed in range(2000):
            simulate(seed)
