"""The quick share of the seeds. `make simulate` runs many more."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from quotad.journal.v1.journal_pb2 import Record
from quotad.v1.errors_pb2 import ErrorReason
from tests.simulation.disks import SNAPSHOT_STEPS, WRITE_STEPS
from tests.simulation.run import simulate

QUICK_SEEDS = range(400)
# The listeners, tokens, history, archives and sidecars give these, and the simulation runs without them.
NOT_SIMULATED = {
    "UNSPECIFIED",
    "MALFORMED_MESSAGE",
    "INVALID_TOKEN",
    "TOKEN_EXISTS",
    "UNKNOWN_TOKEN",
    "ROLE_NOT_ALLOWED",
    "TOKEN_CONFINED",
    "DAILY_QUOTA_EXCEEDED",
    "QUERY_TOO_LARGE",
    "HISTORY_OFF",
    "HISTORY_UNAVAILABLE",
    "RECORD_ARCHIVED",
    "UNKNOWN_NODE",
    "FOREIGN_NODE",
    "NODE_RUNNING",
    "AUTHORITY_UNREACHABLE",
    "NODE_UNREACHABLE",
    "NOT_ACTIVE",
    "LINK_VERSION",
    "STORE_NOT_UPGRADED",
    "INTERNAL",
    "NOT_SERVED_ON_HTTP",
    "UNKNOWN_WEBHOOK",
    "KEY_EXISTS",
    "UNKNOWN_KEY",
}
# test_clock_jumps.py and tests/ledger have these.
RECORDS_NOT_SIMULATED = {"fleet", "charges_forgotten", "clock_jumped", "reopened", "grant_resumed", "grant_shelved"}


@pytest.fixture(scope="module")
def reached():
    return sum(map(simulate, QUICK_SEEDS), Counter())


def test_every_refusal_is_reached(reached):
    reasons = {value.name.removeprefix("ERROR_REASON_") for value in ErrorReason.DESCRIPTOR.values} - NOT_SIMULATED
    assert {reason for reason in reasons if not reached["refusal", reason]} == set()


def test_every_kind_of_record_is_reached(reached):
    kinds = {field.name for field in Record.DESCRIPTOR.oneofs_by_name["change"].fields} - RECORDS_NOT_SIMULATED
    assert {kind for kind in [*kinds, "correction"] if not reached["record", kind]} == set()


def test_every_step_crashes_on_the_real_store(reached):
    assert {step for step in (*WRITE_STEPS, *SNAPSHOT_STEPS) if not reached["crash", step, "RealDisk"]} == set()


def test_limits_are_checked_and_faults_occur(reached):
    assert min(reached["check", "limits"], reached["fault", "clock set back"], reached["fault", "lost reply"]) > 50


def test_a_seed_runs_the_same_in_another_process():
    events = []
    simulate(8, events.append)
    again = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--seed", "8"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert again.stdout.splitlines() == events
