"""Takes snapshots in a forked child, so that traffic pauses only for the fork."""

import gc
import logging
import os
import signal
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

from quotad.ledger.state.state import State
from quotad.store import files
from quotad.store.snapshots import Anchor, write_snapshot
from quotad.store.store import Store, anchor_of

log = logging.getLogger(__name__)

CHILD_NICENESS = 10


class _Child(NamedTuple):
    pid: int
    partial: Path
    sequence: int


class Snapshotter:
    """A failed snapshot loses nothing, so it is logged and tried again after as many records."""

    def __init__(
        self, store: Store, state: State, every_records: int, keep_free_bytes: Callable[[], int] = lambda: 0
    ) -> None:
        self._keep_free_bytes = keep_free_bytes
        self._store = store
        self._state = state
        self._every_records = every_records
        self._attempted_at = store.snapshot_sequence
        self._child: _Child | None = None

    @property
    def pid(self) -> int | None:
        """Of a child that has yet to be collected."""
        return self._child.pid if self._child else None

    def tend(self, sync: Callable[[], None] = lambda: None) -> None:
        """Call it often. `sync` must put in the journal any record of the state that is not there yet."""
        if self._child:
            self._collect(self._child, os.WNOHANG)
        elif self._state.sequence - self._attempted_at >= self._every_records:
            sync()
            self._start()

    def finish(self) -> None:
        """At a clean stop: leaves a snapshot if it would make the next start much shorter."""
        if self._child:
            self._collect(self._child, 0)
        if self._state.sequence - self._store.snapshot_sequence > self._every_records // 16:
            self._start()
        if self._child:
            self._collect(self._child, 0)

    def _start(self) -> None:
        sequence = self._attempted_at = self._state.sequence
        anchor = anchor_of(self._store.journal.block_holding(sequence))
        path, keep_free_bytes = self._store.directory.snapshot, self._keep_free_bytes()
        partial = path.with_name(f"snapshot.{os.getpid()}.{sequence}.partial")
        try:
            # The child takes no lock that another thread could hold, which is what the warning is about.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pid = os.fork()
        except OSError as error:
            log.error("cannot take a snapshot: %s", error)
            return
        if pid == 0:
            _write_and_exit(partial, path, self._state, anchor, keep_free_bytes)
        self._child = _Child(pid, partial, sequence)

    def _collect(self, child: _Child, options: int) -> None:
        pid, status = os.waitpid(child.pid, options)
        if pid == 0:
            return
        self._child = None
        if code := os.waitstatus_to_exitcode(status):
            cause = os.strerror(code) if code > 0 else f"it was stopped by signal {-code}"
            log.error("the snapshot at record %d failed: %s", child.sequence, cause)
            child.partial.unlink(missing_ok=True)
        else:
            self._store.snapshot_sequence = child.sequence
            log.info("took a snapshot at record %d", child.sequence)


def _write_and_exit(partial: Path, path: Path, state: State, anchor: Anchor, keep_free_bytes: int) -> NoReturn:
    """Exits with an errno. It lets go of the lock and sockets first, so a new daemon can start if this one dies."""
    code = 1
    try:
        gc.disable()
        signal.set_wakeup_fd(-1)
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))
        os.nice(CHILD_NICENESS)
        write_snapshot(files.create(partial), state, anchor, keep_free_bytes)
        files.publish(partial, path)  # Here, because freeing the old file's blocks would stall the daemon.
        code = 0
    except OSError as error:
        code = error.errno or 1
    finally:
        os._exit(code)
