"""The envelope of snapshots, archives and backups.

A file is one line that names its kind and format, then frames of a length, a running CRC-32 and content. The last
frame is empty.
"""

import contextlib
import errno
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from quotad.store import files
from quotad.store.formats import FORMATS

SYNC_EVERY_BYTES = 4 << 20  # One large sync would hold up the journal's.
_FRAME = struct.Struct("<II")

WriteFrame = Callable[[bytes], None]


@contextlib.contextmanager
def writing_frames(descriptor: int, kind: str, keep_free_bytes: int = 0) -> Iterator[WriteFrame]:
    """Fails as if the disk were full rather than leave less than `keep_free_bytes` on it."""
    running = synced_bytes = 0

    def write_frame(content: bytes) -> None:
        nonlocal running, synced_bytes
        if keep_free_bytes and files.free_bytes(file.fileno()) - len(content) < keep_free_bytes:
            raise OSError(errno.ENOSPC, "the disk is low, and what is left is kept for the journal")
        running = zlib.crc32(content, running)
        file.write(_FRAME.pack(len(content), running))
        file.write(content)
        if file.tell() - synced_bytes >= SYNC_EVERY_BYTES:
            file.flush()
            os.fsync(file.fileno())
            synced_bytes = file.tell()

    with files.writing(descriptor) as file:
        file.write(_first_line(kind, FORMATS[-1]))
        yield write_frame
        write_frame(b"")


@contextlib.contextmanager
def reading_frames(path: Path, kind: str) -> Iterator[Iterator[bytes]]:
    """The frames raise ValueError at the first damage."""

    def frames() -> Iterator[bytes]:
        if file.readline(100) not in (_first_line(kind, format) for format in FORMATS):
            raise ValueError(f"it is not a quotad {kind} of format {FORMATS[-1]} or older")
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

    with path.open("rb") as file:
        yield frames()


def _first_line(kind: str, format: int) -> bytes:
    return f"quotad {kind} {format}\n".encode()
