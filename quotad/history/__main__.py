"""The history child's start. The daemon runs it: see quotad/daemon/history_child.py."""

import os
import sys

import msgspec

from quotad.history.link import ChildSettings

LOWEST_PRIORITY = 19


def main() -> None:
    from_daemon = sys.stdin.buffer
    if not (line := from_daemon.readline()):
        return
    settings = msgspec.json.decode(line, type=ChildSettings)
    os.umask(0o077)
    # Before the heavy imports, and before any thread exists, since each thread has its own priority on Linux.
    if settings.low_priority:
        os.nice(LOWEST_PRIORITY)
        if sys.platform == "linux":
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    from quotad.history import child

    child.run(settings, from_daemon)


if __name__ == "__main__":
    main()
