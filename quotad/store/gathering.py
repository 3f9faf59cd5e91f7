"""Tells when a slow journal should wait for the callers that it has just answered.

Callers that come straight back would otherwise settle into two groups, each of which waits out the other's write and
then its own. One block for both nearly doubles their rate. Other callers only lose by the wait, so each time that it is
in vain, it is tried less often.
"""

SLOW_WRITE_S = 0.0015  # The loop's timers count whole milliseconds.
SHARE_OF_A_WRITE = 0.75
MOST_SKIPPED = 256


class Gathering:
    def __init__(self) -> None:
        self._last_write_s = 0.0
        self._skips = self._skips_left = 0

    def patience_s(self, write_s: float) -> float:
        """How long to wait after a write that took so long. 0 is not at all."""
        write_s, self._last_write_s = min(write_s, self._last_write_s), write_s  # One slow write is no trend.
        if write_s < SLOW_WRITE_S:
            return 0
        self._skips_left -= 1
        return write_s * SHARE_OF_A_WRITE if self._skips_left < 0 else 0

    def note(self, all_came: bool) -> None:
        self._skips_left = self._skips = self._skips // 4 if all_came else min(2 * self._skips + 1, MOST_SKIPPED)
