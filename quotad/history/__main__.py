"""The history child's start. The daemon runs it: see quotad/daemon/history_child.py."""

import os
import sys

import msgspec

from quotad.history.link import ChildSettings

NICENESS = 5  # Of queries. Copying the journal in bulk runs lower still.


def main() -> None:
    from_daemon = sys.stdin.buffer
    if not (line := from_daemon.readline()):
        return
    settings = msgspec.json.decode(line, type=ChildSettings)
    os.umask(0o077)
    # Before the heavy imports, and before any thread exists, since each thread has its own priority on Linux.
    if settings.low_priority:
        os.nice(NICENESS)
    from quotad.history import child

    child.run(settings, from_daemon)


if __name__ == "__main__":
    main()
