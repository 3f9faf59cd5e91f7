"""Writing files so that a power cut leaves either the old one or the new."""

import contextlib
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from quotad.store.errors import StoreError


def open_private(path: Path, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


@contextlib.contextmanager
def partial_beside(path: Path) -> Iterator[Path]:
    """A name to build a file under. What is still there at the end is deleted."""
    partial = path.with_name(path.name + ".partial")
    partial.unlink(missing_ok=True)
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def create(path: Path) -> int:
    return open_private(path, os.O_WRONLY | os.O_EXCL)


@contextlib.contextmanager
def writing(descriptor: int) -> Iterator[BinaryIO]:
    """Syncs and closes the file at the end."""
    with os.fdopen(descriptor, "wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_whole(path: Path, content: bytes) -> None:
    with partial_beside(path) as partial:
        with writing(create(partial)) as file:
            file.write(content)
        publish(partial, path)


def take_up(path: Path, size: int) -> None:
    """Makes a file whose only use is the room that it takes."""
    with partial_beside(path) as partial:
        with os.fdopen(create(partial), "wb") as file:
            if sys.platform == "linux":
                os.posix_fallocate(file.fileno(), 0, size)
            else:
                file.write(bytes(size))
        partial.replace(path)


def publish(synced: Path, path: Path) -> None:
    synced.replace(path)
    sync_directory(path.parent)


def rewrite(path: Path) -> None:
    """Puts a file on disk even after a failed sync, when Linux marks pages clean that it never wrote."""
    with path.open("rb") as source, path.open("r+b") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target.fileno())


def make_directory(path: Path) -> None:
    """With any missing parents, each on disk before this returns."""
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_directory(path.parent)


def sync_file(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


sync_directory = sync_file


@contextlib.contextmanager
def locked(directory: Path, exclusive: bool, wait: bool = True) -> Iterator[None]:
    """Raises BlockingIOError if it would have to wait, and may not."""
    with _opened(directory) as descriptor:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB))
        yield


def free_bytes(place: Path | int) -> int:
    disk = os.statvfs(place)
    return disk.f_bavail * disk.f_frsize


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns the system's errors into the store's."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"{error.filename or path}: {error.strerror or error}") from error


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
