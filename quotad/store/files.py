"""Writing files so that a power cut leaves either the old one or the new."""

import os
from pathlib import Path


def open_private(path: Path, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    with os.fdopen(open_private(partial, os.O_WRONLY | os.O_TRUNC), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    publish(partial, path)


def publish(synced: Path, path: Path) -> None:
    synced.replace(path)
    sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
