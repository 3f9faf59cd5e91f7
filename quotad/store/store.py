"""Opens a data directory for the daemon: locks it, and recovers the state from its snapshot and journal."""

import fcntl
import os
from pathlib import Path

from quotad.ledger.apply import replay
from quotad.ledger.groups import Group
from quotad.ledger.state import State
from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.journal import Journal, checksum_of
from quotad.store.snapshots import Anchor, read_snapshot
from quotad.store.sqlite import SqliteJournal

FORMAT = b"quotad data directory, format 1\n"


class Store:
    def __init__(self, directory: DataDirectory) -> None:
        self.directory = directory
        try:
            self._lock = _lock(directory)
        except OSError as error:
            raise StoreError(f"{error.filename or directory.path}: {error.strerror}") from error
        try:
            self.journal: Journal = SqliteJournal(directory.journal)
        except StoreError:
            os.close(self._lock)
            raise
        self.snapshot_sequence = 0

    def recover(self) -> State:
        state = State()
        if self.directory.snapshot.exists():
            state, anchor = read_snapshot(self.directory.snapshot)
            check_anchor(self.directory.snapshot, anchor, self.journal.group_holding(anchor.sequence))
            self.snapshot_sequence = anchor.sequence
        for group in self.journal.groups(state.sequence):
            replay_group(state, group)
        for abandoned in self.directory.path.glob("snapshot.*.partial"):
            abandoned.unlink()
        return state

    def close(self) -> None:
        self.journal.close()
        os.close(self._lock)


def anchor_of(group: Group) -> Anchor:
    return Anchor(group.last, checksum_of(group))


def check_anchor(snapshot: Path, anchor: Anchor, group: Group) -> None:
    if anchor != anchor_of(group):
        raise StoreError(f"{snapshot} was not taken from this journal. Delete it to rebuild from the journal")


def replay_group(state: State, group: Group) -> None:
    try:
        replay(state, group.records)
    except Exception as error:
        raise StoreError(f"the journal cannot be replayed at record {state.sequence}: {error!r}") from error
    if state.sequence != group.last:
        raise StoreError(f"the journal's group that ends at record {group.last} ends at {state.sequence} instead")


def check_format(directory: DataDirectory, content: bytes) -> None:
    if content != FORMAT:
        found = content.decode(errors="replace").strip()
        raise StoreError(f"{directory.lock} says {found!r}, and this quotad reads {FORMAT.decode().strip()!r}")


def _lock(directory: DataDirectory) -> int:
    directory.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = files.open_private(directory.lock, os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if content := os.read(descriptor, 100):
            check_format(directory, content)
        else:
            os.write(descriptor, FORMAT)
            os.fsync(descriptor)
            files.sync_directory(directory.path.absolute().parent)
    except BaseException as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise StoreError(f"another quotad is using {directory.path}") from None
        raise
    return descriptor
