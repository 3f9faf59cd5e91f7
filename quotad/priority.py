"""Keeps background work out of billing's way."""

import os
import sys

LOWEST_PRIORITY = 19


def use_spare_cpu_only() -> None:
    """For good. On Linux it applies to the calling thread and those that it starts, and elsewhere to the process."""
    os.nice(LOWEST_PRIORITY)
    if sys.platform == "linux":
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
