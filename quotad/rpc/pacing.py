"""Keeps one token's admin calls to half of the loop's time, so that billing runs between them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

SHORTEST_REST_S = 0.002


class Pace:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._rested_s = 0.0

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Around work that does not yield. The next waits for as long as this took."""
        async with self._lock:
            if (rest_s := self._rested_s - time.monotonic()) > SHORTEST_REST_S:
                await asyncio.sleep(rest_s)
            started_s = time.monotonic()
            try:
                yield
            finally:
                self._rested_s = max(self._rested_s, started_s) + 2 * (time.monotonic() - started_s)
