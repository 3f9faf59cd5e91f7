"""Virtual time, and a network that loses, repeats, delays and partitions."""

import heapq
from collections import Counter
from itertools import count

EPOCH_MS = 1_900_000_000_000


class World:
    def __init__(self, random, show=None):
        self.random, self.show = random, show
        self.now = self.leapt_ms = self._in_flight_until = 0
        self.reached = Counter()
        self.loss = self.repeats = self.lateness = 0
        self.cut = set()  # The nodes that cannot reach the authority.
        self._events, self._order = [], count()

    def after(self, delay_ms, action, *arguments):
        heapq.heappush(self._events, (self.now + delay_ms, next(self._order), action, arguments))

    def run_until(self, end_ms):
        while self._events and self._events[0][0] <= end_ms:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
        self.now = end_ms

    def leap(self, delay_ms):
        """As if every machine were suspended. The messages on their way arrive first."""
        while self._in_flight_until > self.now + 30:
            self.run_until(self._in_flight_until)
        self.leapt_ms += delay_ms

    def chance(self, probability):
        return probability > 0 and self.random.random() < probability

    def note(self, kind, detail=""):
        self.reached[kind] += 1
        if self.show:
            self.show(f"{self.now:>7} {kind} {detail}")

    def carry(self, node, deliver, *arguments, repeatable=False):
        """One message between a node and the authority, in either direction."""
        if node in self.cut or self.chance(self.loss):
            self.note("lost message")
            return
        self._deliver_in(self._delay(), deliver, arguments)
        if repeatable and self.chance(self.repeats):
            self.note("repeated message")
            self._deliver_in(self._delay() + self.random.choice((0, 50, 5000)), deliver, arguments)

    def _deliver_in(self, delay_ms, deliver, arguments):
        self._in_flight_until = max(self._in_flight_until, self.now + delay_ms)
        self.after(delay_ms, deliver, *arguments)

    def _delay(self):
        return self.random.randint(500, 6000) if self.chance(self.lateness) else self.random.randint(1, 30)
