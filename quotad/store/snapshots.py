"""Snapshot files. They only shorten the start: the journal alone holds the truth.

A file is MAGIC, then frames of a length, a running CRC-32 and content. The first frame is the anchor, the last is
empty, and the rest are chunks of SavedItems.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from quotad.ledger.loading import load
from quotad.ledger.saving import save
from quotad.ledger.state import State
from quotad.store.errors import StoreError

MAGIC = b"quotad snapshot 1\n"
_FRAME = struct.Struct("<II")
_ANCHOR = struct.Struct("<qI")


class Anchor(NamedTuple):
    """The journal group that a snapshot was taken after, so that one from another history is never used."""

    sequence: int
    checksum: int


def write_snapshot(descriptor: int, state: State, anchor: Anchor) -> None:
    running = 0

    def write_frame(content: bytes) -> None:
        nonlocal running
        running = zlib.crc32(content, running)
        file.write(_FRAME.pack(len(content), running))
        file.write(content)

    with os.fdopen(descriptor, "wb") as file:
        file.write(MAGIC)
        write_frame(_ANCHOR.pack(*anchor))
        save(state, write_frame)
        write_frame(b"")
        file.flush()
        os.fsync(descriptor)


def read_snapshot(path: Path) -> tuple[State, Anchor]:
    try:
        with path.open("rb") as file:
            frames = _frames(file)
            anchor = Anchor(*_ANCHOR.unpack(next(frames, b"")))
            return load(frames), anchor
    except (OSError, ValueError, struct.error) as error:
        raise StoreError(f"{path}: {error}. Delete it to rebuild from the journal") from error


def _frames(file: BinaryIO) -> Iterator[bytes]:
    if file.read(len(MAGIC)) != MAGIC:
        raise ValueError("it is not a snapshot of format 1")
    running, size = 0, os.fstat(file.fileno()).st_size
    while True:
        offset, header = file.tell(), file.read(_FRAME.size)
        if len(header) < _FRAME.size:
            raise ValueError(f"it is cut short at byte {offset}")
        length, checksum = _FRAME.unpack(header)
        content = file.read(min(length, size))
        running = zlib.crc32(content, running)
        if len(content) != length or running != checksum or (not content and file.tell() != size):
            raise ValueError(f"it is damaged or cut short in the frame at byte {offset}")
        if not content:
            return
        yield content
