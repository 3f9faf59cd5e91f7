"""Changes the leader on purpose. It runs in the command's process, and talks only to the database."""

import time
from typing import NamedTuple

from quotad.store.errors import StoreError
from quotad.store.postgres.connection import Connection
from quotad.store.postgres.journal import PostgresJournal
from quotad.store.postgres.leadership import Leader, ask_for_handover, read_leader
from quotad.store.postgres.roster import read_roster

POLL_S = 0.02
CLOSE_BEHIND_S = 1.0


class Handover(NamedTuple):
    previous: str
    active: str


def hand_over(connection: Connection, to: str | None, timeout_s: float) -> Handover:
    """Returns once the successor is active. The leader goes on serving until a standby is close behind it."""
    deadline = time.monotonic() + timeout_s
    leader = read_leader(connection)
    if leader.resigned:
        raise StoreError("no authority is active")
    if to == leader.name:
        return Handover(to, to)
    successor = _close_behind(connection, leader, to, deadline)
    if not ask_for_handover(connection, leader.term, successor):
        raise StoreError("the active authority changed meanwhile, so nothing was done")
    deadline = time.monotonic() + timeout_s
    while (now := read_leader(connection)).term == leader.term:
        if time.monotonic() > deadline:
            if ask_for_handover(connection, leader.term, ""):
                raise StoreError(f"{leader.name} did not respond, so the request was withdrawn")
            raise StoreError(f"{leader.name} has resigned, and no standby has taken over yet")
        time.sleep(POLL_S)
    if now.name != successor:
        raise StoreError(f"{successor} did not take over, and {now.name} is active")
    return Handover(leader.name, successor)


def _close_behind(connection: Connection, leader: Leader, wanted: str | None, deadline: float) -> str:
    """A standby that is seen, after a moment, to have reached where the journal ended before it."""
    journal = PostgresJournal(connection)
    while time.monotonic() < deadline:
        end, started = journal.read_end().sequence, time.monotonic()
        while (waited_s := time.monotonic() - started) < CLOSE_BEHIND_S:
            standbys = [each for each in read_roster(connection) if each.is_present and each.name != leader.name]
            if wanted and wanted not in (names := [each.name for each in standbys]):
                raise StoreError(f"no standby is named {wanted!r}. There are: {', '.join(names) or 'none'}")
            if not standbys:
                raise StoreError(f"there is no standby to take over from {leader.name}")
            for standby in standbys:
                if wanted in (None, standby.name) and standby.applied >= end and standby.silent_s < waited_s:
                    return standby.name
            time.sleep(POLL_S)
    raise StoreError(f"no standby has caught up with the journal, so {leader.name} stays active")
