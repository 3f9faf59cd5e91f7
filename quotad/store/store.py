"""Opens a data directory for the daemon: locks it, and recovers the state from its snapshot and journal."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from quotad.ledger.records.apply import replay
from quotad.ledger.records.block import Block
from quotad.ledger.state.state import State
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import Journal, JournalReader, checksum_of
from quotad.store.local import LocalJournal, create_journal
from quotad.store.position import read_position
from quotad.store.segments import Segments
from quotad.store.snapshots import Anchor, read_anchor, read_snapshot, remedy_for

FORMAT = b"quotad data directory, format 1\n"


class InUse(StoreError):
    """Another process holds the directory's lock."""


class Store:
    def __init__(self, directory: DataDirectory, journal: Journal | None = None) -> None:
        """With the directory's own journal, unless it is given one."""
        self.directory = directory
        with files.naming(directory.path):
            self._lock = lock_directory(directory)
        try:
            self.journal = journal or _open_local(directory)
        except StoreError:
            os.close(self._lock)
            raise
        self.snapshot_sequence = 0

    def recover(self) -> State:
        state = load_checked(newest_saved(self.directory), self.journal)
        self.snapshot_sequence = state.sequence
        for block in self.journal.blocks(state.sequence):
            replay_block(state, block)
        self._tidy()
        return state

    def load_unchecked(self) -> tuple[State, Anchor]:
        """What the directory's own files hold. The caller must find the anchor in the journal before it answers."""
        path = newest_saved(self.directory)
        state, anchor = read_snapshot(path) if path.exists() else (State(), Anchor(0, 0))
        self.snapshot_sequence = state.sequence
        self._tidy()
        return state, anchor

    def close(self) -> None:
        self.journal.close()
        os.close(self._lock)

    def _tidy(self) -> None:
        for abandoned in self.directory.path.glob("snapshot.*.partial"):
            abandoned.unlink(missing_ok=True)


def _open_local(directory: DataDirectory) -> Journal:
    if directory.location.exists():
        advice = "Run `quotad store move` again" if directory.journal.exists() else "Serve it with --store"
        raise StoreError(f"the journal of {directory.path} is in PostgreSQL, or on its way there. {advice}")
    if not directory.journal.exists():
        with files.naming(directory.path):
            others = (directory.snapshot, directory.checkpoint, directory.token_file)
            has_records = any(each.first > 1 or each.path.stat().st_size for each in Segments(directory.segments).all)
            if has_records or read_position(directory.position) or any(path.exists() for path in others):
                raise StoreError(f"{directory.journal} is missing")
        create_journal(directory)
    return LocalJournal(directory)


def newest_saved(directory: DataDirectory) -> Path:
    return max(directory.checkpoint, directory.snapshot, key=lambda path: read_anchor(path).sequence)


def blocks_to(journal: JournalReader, after: int, through: int) -> Iterator[Block]:
    return itertools.takewhile(lambda block: block.last <= through, journal.blocks(after))


def blocks_to_end(journal: JournalReader, after: int) -> Iterator[Block]:
    """Stops at the end that the journal had when it was opened."""
    return blocks_to(journal, after, journal.last)


def load_checked(path: Path, journal: JournalReader) -> State:
    """The state in a snapshot or checkpoint, or an empty one if there is no such file."""
    if not path.exists():
        return State()
    state, anchor = read_snapshot(path)
    try:
        block = journal.block_holding(anchor.sequence)  # A running daemon's snapshot may be past `last`.
    except StoreError:
        if anchor.sequence <= journal.last:
            raise
        block = Block(0, 0, False, b"")
    check_anchor(path, anchor, block)
    return state


def anchor_of(block: Block) -> Anchor:
    return Anchor(block.last, checksum_of(block))


def check_anchor(snapshot: Path, anchor: Anchor, block: Block) -> None:
    if anchor != anchor_of(block):
        raise StoreError(f"{snapshot} was not taken from this journal. {remedy_for(snapshot)}")


def price_records(state: State) -> dict[int, int]:
    """The record of each price version."""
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
