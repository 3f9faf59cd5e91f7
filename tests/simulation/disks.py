"""Where a node keeps its journal and snapshot, and the steps at which writing either can be cut short."""

import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path

from quotad.backup.housekeeping import keep_house
from quotad.backup.link import Orders
from quotad.ledger.records.snapshot_read import load
from quotad.ledger.records.snapshot_write import save
from quotad.ledger.state.state import State
from quotad.store import files, snapshots
from quotad.store.directory import DataDirectory
from quotad.store.snapshotter import Snapshotter
from quotad.store.store import Store, anchor_of, replay_block

# For each step of a write: whether a crash there keeps the block.
WRITE_STEPS = {"before the write": False, "during the write": False, "after the sync": True, "before the replies": True}
SNAPSHOT_STEPS = ("snapshot empty", "snapshot half written", "snapshot not renamed", "snapshot renamed")


class Crash(Exception):
    pass


def saved(state):
    chunks = []
    save(state, chunks.append)
    return chunks


class MemoryDisk:
    """Quick, for the seeds that are about the ledger. It is its own journal."""

    def __init__(self, random):
        self.journal, self.written, self.chunks = self, [], None

    def recover(self):
        state = load(self.chunks) if self.chunks else State()
        for block in self.blocks(state.sequence):
            replay_block(state, block)
        return state

    def write(self, block, crash_step):
        if WRITE_STEPS.get(crash_step, True):
            self.written.append(block)

    def snapshot(self, state, crash_step):
        if crash_step in (None, "snapshot renamed"):
            self.chunks = saved(state)

    def blocks(self, after):
        return [block for block in self.written if block.last > after]

    def block_holding(self, sequence):
        return self.blocks(sequence - 1)[0]

    def stop(self, crashed):
        pass

    def remove(self):
        pass


class RealDisk:
    """The daemon's Store. A crash leaves a copy of its files as they were, since closing would tidy them."""

    def __init__(self, random):
        self._random = random
        self._root = Path(
            tempfile.mkdtemp(prefix="quotad-simulation-", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)
        )
        self.directory = DataDirectory(self._root / "data")
        self._store = None

    @property
    def journal(self):
        return self._store.journal

    def recover(self):
        self._store = Store(self.directory)
        state = self._store.recover()
        assert not list(self.directory.path.glob("*.partial")), "a half-written file was left behind"
        return state

    def write(self, block, crash_step):
        if crash_step in (None, "before the replies"):
            self.journal.append(block)
        elif crash_step != "before the write":
            log = max(self.directory.segments.iterdir())
            before, position = log.read_bytes(), self.directory.position.read_bytes()
            self.journal.append(block)
            self.directory.position.write_bytes(position)
            if crash_step == "during the write":
                self._tear(log, before)

    def _tear(self, log, before):
        """Only the start of what was written reaches the disk."""
        after = log.read_bytes()
        changed = int.from_bytes(after, "little") ^ int.from_bytes(before, "little")
        first, last = ((changed & -changed).bit_length() - 1) // 8, (changed.bit_length() - 1) // 8
        end = self._random.randint(first, last)
        log.write_bytes(after[:end] + before[end:])

    def snapshot(self, state, crash_step):
        if crash_step is None:
            Snapshotter(self._store, state, every_records=1).finish()
            self._compact()
            return
        partial = self.directory.path / "snapshot.0.0.partial"
        anchor = anchor_of(self.journal.block_holding(state.sequence))
        snapshots.write_snapshot(files.open_private(partial, os.O_WRONLY), state, anchor)
        if crash_step == "snapshot renamed":
            files.publish(partial, self.directory.snapshot)
        elif crash_step != "snapshot not renamed":
            os.truncate(
                partial, 0 if crash_step == "snapshot empty" else int(self._random.random() * partial.stat().st_size)
            )

    def _compact(self):
        """Often only in part."""
        self.journal.seal()
        with contextlib.closing(keep_house(self.directory, Orders())) as steps:
            list(itertools.islice(steps, self._random.choice([1, None])))

    def stop(self, crashed):
        image = self._root / "image"
        if crashed:
            shutil.copytree(self.directory.path, image, ignore=shutil.ignore_patterns("*-shm"))
        self._store.close()
        self._store = None
        if crashed:
            shutil.rmtree(self.directory.path)
            image.rename(self.directory.path)

    def remove(self):
        if self._store:
            self._store.close()
        shutil.rmtree(self._root)
