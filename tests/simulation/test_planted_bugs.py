"""The simulation can fail. Each bug is planted from outside, in what passes between the product's parts."""

from dataclasses import replace

import pytest

from quotad.admin import money, starting
from quotad.journal.v1.journal_pb2 import Records
from quotad.journal.v1.snapshot_pb2 import SavedItems
from quotad.ledger.commands import operations
from quotad.ledger.records import snapshot_write
from quotad.store import snapshots, store
from quotad.store.group_commit import GroupCommit
from quotad.store.local import LocalJournal
from quotad.v1.quota_pb2 import BatchRequest
from tests.simulation.run import REAL_DISK_EVERY, SeedFailed, simulate

SEEDS = range(300)
REAL_DISK_SEEDS = range(0, 300 * REAL_DISK_EVERY, REAL_DISK_EVERY)


def assert_caught(seeds, complaint):
    with pytest.raises(SeedFailed, match=rf"(?s)seed (\d+): .*({complaint}).*make simulate SEED=\1"):
        for seed in seeds:
            simulate(seed)


@pytest.mark.parametrize(
    ("verb", "field"),
    [
        ("reserve", "request_id"),
        ("reserve", "fit_output"),
        ("reserve", "session"),
        ("commit", "model"),
        ("extend", "ttl"),
        ("charge", "group"),
    ],
)
def test_the_ledger_ignores_a_field(monkeypatch, verb, field):
    def decide(ledger, encoded, now_ms, real=operations.decide):
        batch = BatchRequest.FromString(encoded)
        if batch.operations[0].HasField(verb):
            getattr(batch.operations[0], verb).ClearField(field)
        return real(ledger, batch.SerializeToString(), now_ms)

    monkeypatch.setattr(operations, "decide", decide)
    assert_caught(SEEDS, "the model")


@pytest.mark.parametrize("limit", ["default_ttl_ms", "late_commit_ms", "charge_id_ms", "max_reservations"])
def test_the_ledger_is_off_by_one(monkeypatch, limit):
    def ledger(state, limits, *rest, real=starting.Ledger):
        error = 1000 if limit == "charge_id_ms" else 1  # Those ids are forgotten a second at a time.
        return real(state, replace(limits, **{limit: getattr(limits, limit) - error}), *rest)

    monkeypatch.setattr(starting, "Ledger", ledger)
    assert_caught(SEEDS, "the model")


def test_a_retried_credit_is_booked_again(monkeypatch):
    monkeypatch.setattr(money, "_first_answer", lambda actor, account, id, request: (0, None))
    assert_caught(SEEDS, "the model")


def test_a_debit_skips_the_grants(monkeypatch):
    monkeypatch.setattr(money, "debit_shares", lambda wallet, quota: [])
    assert_caught(SEEDS, "the model")


@pytest.mark.parametrize("only_in_flight", [False, True], ids=["for the disk", "for the write after the one in flight"])
def test_replies_do_not_wait(monkeypatch, only_in_flight):
    def after_sync(self, callback, real=GroupCommit.after_sync):
        if self._in_flight:
            self._in_flight.append(callback)
        elif not only_in_flight:
            self._call_soon(callback)
        real(self, lambda: None) if self._in_flight or not only_in_flight else real(self, callback)

    monkeypatch.setattr(GroupCommit, "after_sync", after_sync)
    assert_caught(SEEDS, "sent before what it saw was on disk")


def test_the_journal_writes_one_block_behind(monkeypatch):
    def append(self, block, real=LocalJournal.append):
        if waiting := getattr(self, "waiting", None):
            real(self, waiting)
        self.waiting = block

    monkeypatch.setattr(LocalJournal, "append", append)
    assert_caught(REAL_DISK_SEEDS, "lacks|another state|No such file")


def test_the_journal_drops_a_field(monkeypatch):
    def append(self, block, real=LocalJournal.append):
        records = Records.FromString(block.records)
        for record in records.records:
            if record.HasField("receipt"):
                record.receipt.ClearField("fingerprint")
        real(self, block._replace(records=records.SerializeToString()))

    monkeypatch.setattr(LocalJournal, "append", append)
    assert_caught(REAL_DISK_SEEDS, "another state|the model")


def test_recovery_skips_the_last_block(monkeypatch):
    def recover(self, real=store.Store.recover):
        with monkeypatch.context() as during:
            during.setattr(self.journal, "blocks", lambda after, blocks=self.journal.blocks: list(blocks(after))[:-1])
            return real(self)

    monkeypatch.setattr(store.Store, "recover", recover)
    assert_caught(REAL_DISK_SEEDS, "recovery gives another state")


def forget_charge_ids(item):
    return not item.part.content.count(0) > 1000


def forget_refunds(item):
    return not item.HasField("refunds")


def forget_past_periods(item):
    for budget in item.account.budgets:
        del budget.periods[:-1]
    return True


def forget_rate_windows(item):
    if item.HasField("account"):
        item.account.ClearField("seconds")
    return True


@pytest.mark.parametrize("keep", [forget_charge_ids, forget_refunds, forget_past_periods, forget_rate_windows])
def test_a_snapshot_leaves_something_out(monkeypatch, keep):
    def save(state, write_chunk):
        def write_rest(chunk):
            write_chunk(SavedItems(items=filter(keep, SavedItems.FromString(chunk).items)).SerializeToString())

        snapshot_write.save(state, write_rest)

    monkeypatch.setattr(snapshots, "save", save)
    assert_caught(REAL_DISK_SEEDS, "recovery gives another state|lost the period|cannot be replayed")
