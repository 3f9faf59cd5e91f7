"""The whole state in a file: a frame for the anchor, then chunks of SavedItems.

The snapshot only shortens the start. The checkpoint has the same form, and stands in for the archived records.
"""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from quotad.ledger.records.snapshot_read import load
from quotad.ledger.records.snapshot_write import save
from quotad.ledger.state.state import State
from quotad.store.directory import DataDirectory
from quotad.store.errors import StoreError
from quotad.store.frames import reading_frames, writing_frames

KIND = "snapshot"
_ANCHOR = struct.Struct("<qI")


class Anchor(NamedTuple):
    """The journal block that a snapshot was taken after, so that one from another history is never used."""

    sequence: int
    checksum: int


def write_snapshot(descriptor: int, state: State, anchor: Anchor, keep_free_bytes: int = 0) -> None:
    """Syncs and closes the file. The caller then publishes it under its real name."""
    with writing_frames(descriptor, KIND, keep_free_bytes) as write_frame:
        write_frame(_ANCHOR.pack(*anchor))
        save(state, write_frame)


def read_snapshot(path: Path) -> tuple[State, Anchor]:
    with reading_snapshot(path) as (anchor, chunks):
        return load(chunks), anchor


def read_anchor(path: Path) -> Anchor:
    """At record 0 if there is no file."""
    if not path.exists():
        return Anchor(0, 0)
    with reading_snapshot(path) as (anchor, _):
        return anchor


@contextlib.contextmanager
def reading_snapshot(path: Path) -> Iterator[tuple[Anchor, Iterator[bytes]]]:
    try:
        with reading_frames(path, KIND) as frames:
            yield Anchor(*_ANCHOR.unpack(next(frames, b""))), frames
    except (OSError, ValueError, struct.error) as error:
        raise StoreError(f"{path}: {error}. {remedy_for(path)}") from error


def remedy_for(path: Path) -> str:
    if path == DataDirectory(path.parent).snapshot:
        return "Delete it to rebuild from the journal"
    return "It stands in for the archived records: put back a good copy, or restore a backup"
