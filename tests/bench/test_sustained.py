"""The goals for sustained load, with a hundredth of the rate, shorter windows, and memory scaled to match."""

from benchmarks.sustained import sustain
from quotad.ledger.limits import MINUTE_MS, Limits


def test_charges_take_under_twenty_bytes_each_and_are_safe_to_retry_all_window():
    outcome = sustain("charges", 200, Limits(charge_id_ms=6 * MINUTE_MS, max_memory_mb=8))
    assert outcome.checked > 100
    assert outcome.most_counted_bytes < 200 * 360 * 20


def test_abandoned_holds_take_about_a_byte_each_and_can_be_committed_all_window():
    outcome = sustain("holds", 200, Limits(default_ttl_ms=1000, late_commit_ms=6 * MINUTE_MS, max_memory_mb=1))
    assert outcome.checked > 100
    assert outcome.most_counted_bytes < 200 * 250 + 200 * 360 * 3
