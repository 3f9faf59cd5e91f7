"""Groups of the journal in a compressed file: an archive, or a backup.

The first frame is a JSON header. Each of the rest is a Zstandard block of whole groups. A backup also carries files
of the data directory, in frames that come before the groups.
"""

import contextlib
import itertools
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from quotad.ledger.groups import Group
from quotad.store import compression, files
from quotad.store.errors import StoreError
from quotad.store.frames import reading_frames, writing_frames

BLOCK_BYTES = 1 << 20
COMPRESSION_LEVEL = 3
_GROUP = struct.Struct("<qq?I")
_GROUPS, _CHECKPOINT = b"G", b"C"

Kind = Literal["archive", "backup"]


class Header(msgspec.Struct, frozen=True):
    after: int
    """Every record past this one is here."""
    last_archived_alert: int = 0
    checkpoint_checksum: int = 0
    gateway_token: bytes | None = None


def write_bundle(
    path: Path, kind: Kind, header: Header, chunks: Iterable[bytes], groups: Iterable[Group], keep_free_bytes: int = 0
) -> None:
    with writing_frames(files.create(path), kind, keep_free_bytes) as write_frame:
        write_frame(msgspec.json.encode(header))
        for chunk in chunks:
            write_frame(_CHECKPOINT + compression.compress(chunk, COMPRESSION_LEVEL))
        for block in _blocks(groups):
            write_frame(_GROUPS + compression.compress(block, COMPRESSION_LEVEL))


class Bundle:
    """Read in order: the header, the checkpoint's chunks, then the groups. Damage raises StoreError."""

    def __init__(self, path: Path, frames: Iterator[bytes]) -> None:
        self.path = path
        self._frames = frames
        with self._naming():
            self.header = msgspec.json.decode(next(frames, b""), type=Header)

    def chunks(self) -> Iterator[bytes]:
        with self._naming():
            for frame in self._frames:
                if not frame.startswith(_CHECKPOINT):
                    self._frames = itertools.chain([frame], self._frames)
                    return
                yield compression.decompress(frame[1:])

    def groups(self) -> Iterator[Group]:
        with self._naming():
            for frame in self._frames:
                yield from _groups_in(compression.decompress(frame[1:]))

    @contextlib.contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, struct.error, msgspec.DecodeError, compression.ZstdError) as error:
            raise StoreError(f"{self.path}: {error}") from error


@contextlib.contextmanager
def reading_bundle(path: Path, kind: Kind) -> Iterator[Bundle]:
    with reading_frames(path, kind) as frames:
        yield Bundle(path, frames)


def _blocks(groups: Iterable[Group]) -> Iterator[bytearray]:
    block = bytearray()
    for group in groups:
        block += _GROUP.pack(group.first, group.last, group.has_alerts, len(group.records))
        block += group.records
        if len(block) >= BLOCK_BYTES:
            yield block
            block = bytearray()
    if block:
        yield block


def _groups_in(block: bytes) -> Iterator[Group]:
    end = 0
    while end < len(block):
        first, last, has_alerts, size = _GROUP.unpack_from(block, end)
        end += _GROUP.size + size
        yield Group(first, last, has_alerts, block[end - size : end])
