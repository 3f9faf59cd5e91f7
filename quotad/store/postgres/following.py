"""A standby's reading of the database. It blocks, so the daemon calls it on a thread."""

import logging
import time
from typing import NamedTuple

from quotad.ledger.records.block import Block
from quotad.store.directory import DataDirectory
from quotad.store.errors import Archived, StoreError
from quotad.store.formats import check_journal_format
from quotad.store.position import PositionWriter, read_position
from quotad.store.postgres.checkpoints import fetch_checkpoint
from quotad.store.postgres.journal import PostgresJournal
from quotad.store.postgres.leadership import Leader, read_leader
from quotad.store.postgres.opening import check_ledger
from quotad.store.postgres.schema import has_only_async_replicas, read_format
from quotad.store.snapshots import read_anchor
from quotad.store.store import anchor_of

log = logging.getLogger(__name__)


class Outdated(Exception):
    """The state in memory does not lead to the journal. The directory's files now do, so load them again."""


class News(NamedTuple):
    leader: Leader
    blocks: list[Block]
    is_vacant: bool
    """Whether to try to take over now."""
    format: int


class Following:
    def __init__(
        self, journal: PostgresJournal, directory: DataDirectory, accepts_loss: bool, accepts_fsync_off: bool
    ) -> None:
        """It follows from the journal's `end`, which the caller advances."""
        self._journal, self._connection = journal, journal.connection
        self._directory = directory
        self._accepts_loss, self._accepts_fsync_off = accepts_loss, accepts_fsync_off
        self._seen: tuple[int, int] | None = None
        self._seen_since_s = 0.0
        self._position: PositionWriter | None = None
        self._answered = 0

    def connect(self) -> None:
        """The database may be another server by now, so nothing that was known of it is assumed."""
        self._seen = None
        self._connection.open()
        check_ledger(self._connection, self._directory)
        if has_only_async_replicas(self._connection, self._accepts_fsync_off):
            log.warning("%s has only asynchronous replicas: promoting one loses calls", self._connection.place)
        self._check_nothing_is_lost()
        fetch_checkpoint(self._connection, self._directory)
        if not self._is_in_journal():
            if self._journal.end == read_anchor(self._directory.checkpoint):
                raise StoreError(f"{self._directory.checkpoint} was not taken from {self._journal.place}")
            self._directory.snapshot.unlink(missing_ok=True)
            raise Outdated(f"{self._journal.place} no longer has record {self._journal.last} as it was read")

    def read(self, name: str) -> News:
        # The leader first: if it has resigned, the rows that follow are all that it wrote.
        leader = read_leader(self._connection)
        try:
            blocks = self._journal.next_blocks(self._journal.last)
        except Archived as error:
            fetch_checkpoint(self._connection, self._directory)
            raise Outdated(str(error)) from None
        # After the rows, since a row of a new format comes after the change.
        format = read_format(self._connection)
        check_journal_format(self._journal.place, format)
        if blocks or self._seen != (leader.term, leader.beat):
            self._seen, self._seen_since_s = (leader.term, leader.beat), time.monotonic()
        is_silent = time.monotonic() - self._seen_since_s > leader.takeover_ms / 1000
        is_invited = leader.resigned and leader.successor in ("", name)
        return News(leader, blocks, not blocks and (is_silent or is_invited), format)

    def note_answered(self, sequence: int) -> None:
        """Callers may have been told of every record up to this one, so a journal that lacks it has lost something."""
        if self._position and sequence > self._answered:
            self._answered = sequence
            self._position.note(sequence)

    def _check_nothing_is_lost(self) -> None:
        answered, last = read_position(self._directory.position), self._journal.read_end().sequence
        if last < answered:
            loss = f"{self._journal.place} ends at record {last}, but records up to {answered} were answered"
            if not self._accepts_loss:
                raise StoreError(
                    f"{loss}: it is an older copy, or a replica that was behind. "
                    f"To go on without those records, delete {self._directory.position}"
                )
            log.error("%s. Going on without them, as after a restore", loss)
        if self._position:
            self._position.close()
        self._answered = min(answered, last)
        self._position = PositionWriter(self._directory.position, self._answered)

    def _is_in_journal(self) -> bool:
        end = self._journal.end
        if end.sequence > self._journal.read_end().sequence:
            return False
        if end.sequence < self._journal.horizon().through:
            return False
        try:
            return not end.sequence or end == anchor_of(self._journal.block_holding(end.sequence))
        except Archived:
            return False
