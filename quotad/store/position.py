"""A side file that notes how far the journal has been synced.

SQLite takes damage in its write-ahead log for the end of the log, and drops the rest without a word. This file shows
that it did. It is written after each sync and never synced itself, so it may lag but never leads.
"""

import os
import struct
import zlib
from pathlib import Path

from quotad.store import files
from quotad.store.errors import StoreError

_LAYOUT = struct.Struct("<qI")
_READS = 3  # A read beside the daemon may catch a write half done.


def _encode(sequence: int) -> bytes:
    return _LAYOUT.pack(sequence, zlib.crc32(sequence.to_bytes(8, "little", signed=True)))


def read_position(path: Path) -> int:
    """0 if there is no file."""
    for _ in range(_READS):
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return 0
        if len(content) == _LAYOUT.size and content == _encode(sequence := _LAYOUT.unpack(content)[0]):
            return int(sequence)
    raise StoreError(f"{path} is damaged. Delete it to start without checking that the journal's end is whole")


class PositionWriter:
    def __init__(self, path: Path, sequence: int) -> None:
        files.write_whole(path, _encode(sequence))
        self._descriptor = os.open(path, os.O_WRONLY)

    def note(self, sequence: int) -> None:
        os.pwrite(self._descriptor, _encode(sequence), 0)

    def close(self) -> None:
        os.close(self._descriptor)
