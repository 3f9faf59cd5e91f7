"""A directory on a disk that fails when told to, for child processes that have shim.c preloaded."""

import ctypes
import mmap
import shutil
import struct
from collections import defaultdict

WRITE, SYNC, RENAME, FAILED_SYNC, LISTING = 1, 2, 4, 8, 16
KILL = 0  # In place of an errno.
STALL, STALLED = 1, 2  # The journal's next sync waits, and says so, until `stalling` is 0 again.
_EVENT = struct.Struct("=4q")


class Control(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("calls", "countdown", "error", "free_bytes", "logging", "ignore_syncs")),
        ("stalling", ctypes.c_int64),
        ("name", ctypes.c_char * 64),
    )


class Disk:
    def __init__(self, place):
        self.root, self.notes = place / "disk", place / "notes"
        self.data = self.root / "data"
        self.root.mkdir()
        self.notes.mkdir()
        with (self.notes / "control").open("w+b") as file:
            file.truncate(ctypes.sizeof(Control))
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self.control.free_bytes = -1

    def arm(self, calls, name, error, nth=1):
        """The nth of these calls, on a path that ends in the pattern, fails with the errno or kills its process."""
        self.control.calls = 0
        self.control.name, self.control.error, self.control.countdown = f"*{name}".encode(), error, nth
        self.control.calls = calls

    def disarm(self):
        """Says whether the fault struck."""
        self.control.calls = 0
        return self.control.countdown <= 0

    def power_on(self):
        """What is in the directory now counts as synced."""
        for note in (*self.notes.glob("*.log"), *self.notes.glob("*.pin")):
            note.unlink()
        self._listings = self._list_all()
        self._contents = defaultdict(bytearray)
        for path in filter(lambda path: path.is_file(), self.root.rglob("*")):
            self._contents[path.stat().st_ino] = bytearray(path.read_bytes())
            (self.notes / f"{path.stat().st_ino}.pin").hardlink_to(path)
        self.control.logging = True

    def cut_power(self, keep_names=False):
        """Drops all that was not synced. With `keep_names`, directories reached the disk, and data did not."""
        unsynced = defaultdict(list)
        for kind, inode, at, data in self._events():
            if kind == WRITE:
                unsynced[inode].append((at, data))
            elif kind == FAILED_SYNC:  # As on Linux: the pages can still be read, and no later sync writes them.
                unsynced[inode].clear()
            elif kind == SYNC:
                _apply(self._contents[inode], unsynced.pop(inode, ()), size=at)
            else:
                entries = (line.split(" ", 2) for line in data.decode().splitlines())
                self._listings[inode] = [(int(number), is_dir == "1", name) for number, is_dir, name in entries]
        if keep_names:
            self._listings = self._list_all()
        for child in self.root.iterdir():
            shutil.rmtree(child) if child.is_dir() else child.unlink()
        self._rebuild(self.root, self.root.stat().st_ino)
        self.power_on()

    def _list_all(self):
        return {
            directory.stat().st_ino: [
                (path.stat().st_ino, path.is_dir(), path.name) for path in directory.iterdir() if not path.is_socket()
            ]
            for directory in (self.root, *self.root.rglob("*"))
            if directory.is_dir()
        }

    def _events(self):
        for log in sorted(self.notes.glob("*.log")):
            with log.open("rb") as file:
                while len(header := file.read(_EVENT.size)) == _EVENT.size:
                    kind, inode, at, size = _EVENT.unpack(header)
                    if len(data := file.read(size)) == size:
                        yield kind, inode, at, data

    def _rebuild(self, directory, inode):
        for number, is_dir, name in self._listings.get(inode, ()):
            if is_dir:
                (directory / name).mkdir(0o700)
                self._rebuild(directory / name, number)
            else:
                (directory / name).touch(0o600)
                (directory / name).write_bytes(self._contents[number])


def _apply(content, writes, size):
    content += bytes(max(0, size - len(content)))
    for at, data in writes:
        content[at : at + len(data)] = data
    del content[size:]
