"""The record that opens each run of the daemon."""

import secrets
from collections.abc import Callable

from quotad.admin import first_use
from quotad.admin.actor import Actor
from quotad.journal.v1.journal_pb2 import Record, Started
from quotad.ledger.commands import upkeep
from quotad.ledger.ledger import Ledger
from quotad.ledger.limits import Limits
from quotad.ledger.state.state import State


def start_ledger(
    state: State,
    limits: Limits,
    read_record: Callable[[int], bytes],
    now_ms: int,
    random_bytes: Callable[[int], bytes] = secrets.token_bytes,
    sidecar: bool = False,
) -> Ledger:
    """A ledger on a loaded or empty state, ready for calls once it has prices."""
    ledger = Ledger(state, limits, read_record, first_use)
    ledger.now_ms = now_ms
    Actor(ledger, "").emit([Record(started=draw_start(ledger, limits, random_bytes, sidecar))])
    upkeep.advance(ledger, now_ms, None)
    return ledger


def draw_start(
    ledger: Ledger, limits: Limits, random_bytes: Callable[[int], bytes] = secrets.token_bytes, sidecar: bool = False
) -> Started:
    state = ledger.state
    started = Started(
        nonce=int.from_bytes(random_bytes(8)),
        secret=b"" if state.sequence else random_bytes(16),
        remembered_settlements=limits.remembered_settlements,
        tracks_outcomes=ledger.journal_format >= 2,
    )
    if sidecar and not state.sequence:
        started.node = int.from_bytes(random_bytes(4)) or 1
    return started
