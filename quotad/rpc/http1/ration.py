"""Gives the HTTP port a short part of each turn of the loop, round robin, so that no flood on it starves gRPC."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from time import monotonic_ns
from typing import Any

TURN_NS = 300_000  # About what a busy gRPC port takes.
LONGEST_REST_NS = 100_000_000

Step = Callable[[], bool]
"""Does a little work, and returns whether there is more."""


class Ration:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Step] = deque()
        self._spent_ns = 0
        self._is_turning = False
        self._task_began_ns = 0

    def run(self, step: Step) -> None:
        """Now if this turn has room, and otherwise in a later one."""
        if self._waiting or self._spent_ns >= TURN_NS or self._take(step):
            self._waiting.append(step)

    def charge(self, took_ns: int) -> None:
        self._spent_ns += took_ns
        if not self._is_turning:
            self._is_turning = True
            self._loop.call_soon(self._end_turn)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Charges for the task's first step, which runs between these two callbacks. A turn starts only one."""
        self._loop.call_soon(self._note_task_began)
        task = self._loop.create_task(work)
        self._loop.call_soon(lambda: self.charge(monotonic_ns() - self._task_began_ns))
        self.charge(TURN_NS)
        return task

    def _note_task_began(self) -> None:
        self._task_began_ns = monotonic_ns()

    def _take(self, step: Step) -> bool:
        began_ns = monotonic_ns()
        try:
            return step()
        finally:
            self.charge(monotonic_ns() - began_ns)

    def _end_turn(self) -> None:
        overrun_ns = self._spent_ns - TURN_NS
        if overrun_ns > 2 * TURN_NS:  # One long call. The others get as long.
            self._spent_ns = TURN_NS
            self._loop.call_later(min(overrun_ns, LONGEST_REST_NS) / 1e9, self._end_turn)
            return
        self._spent_ns, self._is_turning = 0, False
        while self._waiting and self._spent_ns < TURN_NS:
            step = self._waiting.popleft()
            if self._take(step):
                self._waiting.append(step)
