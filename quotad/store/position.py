"""A side file that notes how far the journal has been synced.

Damage near the journal's end looks like a write that a crash cut short. This file tells them apart.
It is written after each sync and never synced itself, so it may lag but never leads.
"""

import os
import struct
import zlib
from pathlib import Path

from quotad.store import files
from quotad.store.errors import StoreError

_LAYOUT = struct.Struct("<qI")
_READS = 3  # A read beside the daemon may catch a write half done.


def encode_position(sequence: int) -> bytes:
    return _LAYOUT.pack(sequence, zlib.crc32(sequence.to_bytes(8, "little", signed=True)))


def read_position(path: Path) -> int:
    """0 if there is no file."""
    for _ in range(_READS):
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return 0
        if len(content) == _LAYOUT.size and content == encode_position(sequence := _LAYOUT.unpack(content)[0]):
            return int(sequence)
    raise StoreError(f"{path} is damaged. Delete it to start without checking that the journal's end is whole")


class PositionWriter:
    def __init__(self, path: Path, sequence: int) -> None:
        files.write_whole(path, encode_position(sequence))
        self.descriptor = os.open(path, os.O_WRONLY)

    def note(self, sequence: int) -> None:
        os.pwrite(self.descriptor, encode_position(sequence), 0)

    def close(self) -> None:
        os.close(self.descriptor)
