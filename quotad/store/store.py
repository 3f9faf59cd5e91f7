"""Opens a data directory for the daemon: locks it, and recovers the state from its snapshot and journal."""

import fcntl
import os
from pathlib import Path

from quotad.ledger.records.apply import replay
from quotad.ledger.records.block import Block
from quotad.ledger.state.state import State
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import Journal, JournalReader, checksum_of
from quotad.store.snapshots import Anchor, read_anchor, read_snapshot, remedy_for
from quotad.store.sqlite import SqliteJournal

FORMAT = b"quotad data directory, format 1\n"


class InUse(StoreError):
    """Another process holds the directory's lock."""


class Store:
    def __init__(self, directory: DataDirectory, journal: Journal | None = None) -> None:
        """With the directory's own SQLite journal, unless it is given one."""
        self.directory = directory
        with files.naming(directory.path):
            self._lock = lock_directory(directory)
        try:
            self.journal = journal or _open_sqlite(directory)
        except StoreError:
            os.close(self._lock)
            raise
        self.snapshot_sequence = 0

    def recover(self) -> State:
        state = load_checked(self._newest_saved(), self.journal)
        self.snapshot_sequence = state.sequence
        for block in self.journal.blocks(state.sequence):
            replay_block(state, block)
        self._tidy()
        return state

    def load_unchecked(self) -> tuple[State, Anchor]:
        """What the directory's own files hold. The caller must find the anchor in the journal before it answers."""
        path = self._newest_saved()
        state, anchor = read_snapshot(path) if path.exists() else (State(), Anchor(0, 0))
        self.snapshot_sequence = state.sequence
        self._tidy()
        return state, anchor

    def close(self) -> None:
        self.journal.close()
        os.close(self._lock)

    def _newest_saved(self) -> Path:
        return max(self.directory.checkpoint, self.directory.snapshot, key=lambda path: read_anchor(path).sequence)

    def _tidy(self) -> None:
        for abandoned in self.directory.path.glob("snapshot.*.partial"):
            abandoned.unlink(missing_ok=True)


def _open_sqlite(directory: DataDirectory) -> Journal:
    if directory.location.exists():
        advice = "Run `quotad store move` again" if directory.journal.exists() else "Serve it with --store"
        raise StoreError(f"the journal of {directory.path} is in PostgreSQL, or on its way there. {advice}")
    others = (directory.snapshot, directory.checkpoint, directory.token_file)
    if not directory.journal.exists() and any(path.exists() for path in others):
        raise StoreError(f"{directory.journal} is missing")
    return SqliteJournal(directory.journal)


def load_checked(path: Path, journal: JournalReader) -> State:
    """The state in a snapshot or checkpoint, or an empty one if there is no such file."""
    if not path.exists():
        return State()
    state, anchor = read_snapshot(path)
    check_anchor(path, anchor, journal.block_holding(min(anchor.sequence, journal.last)))
    return state


def anchor_of(block: Block) -> Anchor:
    return Anchor(block.last, checksum_of(block))


def check_anchor(snapshot: Path, anchor: Anchor, block: Block) -> None:
    if anchor != anchor_of(block):
        raise StoreError(f"{snapshot} was not taken from this journal. {remedy_for(snapshot)}")


def price_records(state: State) -> dict[int, int]:
    """The record of each price version. These stay in the journal when their neighbours are archived."""
    stored = (setting.price_version for setting in state.settings.values() if setting.HasField("price_version"))
    return {entry.version.version: entry.sequence for entry in stored}


def replay_block(state: State, block: Block) -> None:
    try:
        replay(state, block.records)
    except Exception as error:
        raise StoreError(f"the journal cannot be replayed at record {state.sequence}: {error!r}") from error
    if state.sequence != block.last:
        raise StoreError(f"the journal's block that ends at record {block.last} ends at {state.sequence} instead")


def check_directory(directory: DataDirectory) -> None:
    """For those that read a directory without taking its lock."""
    if not directory.lock.exists():
        raise StoreError(f"{directory.path} is not a quotad data directory")
    check_format(directory, directory.lock.read_bytes())


def check_format(directory: DataDirectory, content: bytes) -> None:
    if content != FORMAT:
        found = content[:100].decode(errors="replace").strip()
        raise StoreError(f"{directory.lock} says {found!r}, and this quotad reads {FORMAT.decode().strip()!r}")


def lock_directory(directory: DataDirectory, first_content: bytes = FORMAT) -> int:
    """Returns the descriptor that holds the lock."""
    files.make_directory(directory.path)
    descriptor = files.open_private(directory.lock, os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        content = os.read(descriptor, 100)
        if content or directory.journal.exists():
            check_format(directory, content)
        if not directory.journal.exists():
            # Again after a first start that failed, whose syncs may not have been made.
            os.pwrite(descriptor, first_content, 0)
            os.fsync(descriptor)
            files.sync_directory(directory.path.absolute().parent)
    except BaseException as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise InUse(f"another quotad is using {directory.path}") from None
        raise
    return descriptor
