"""What the daemon logs about calls. quotad/log_formats.py decides how a line is written."""

import logging
import time

log = logging.getLogger(__name__)

UNBOOKED_LINES_PER_SECOND = 100


class UnbookedLog:
    """Logs each Commit that could not be booked, up to a rate that a faulty gateway cannot fill a disk with."""

    def __init__(self) -> None:
        self._second = 0
        self._lines = 0

    def __call__(self, reservation_id: str, message: str) -> None:
        second = int(time.monotonic())
        self._lines = self._lines + 1 if second == self._second else 1
        self._second = second
        if self._lines <= UNBOOKED_LINES_PER_SECOND:
            log.warning("a Commit of %.80r was refused, and can be sent again: %r", reservation_id, message)
        elif self._lines == UNBOOKED_LINES_PER_SECOND + 1:
            log.warning("more Commits are being refused than can be logged")
