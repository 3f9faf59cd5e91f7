"""The last minute's traffic on one account. Each second's leaves together, a minute after the last of it."""

from dataclasses import field
from itertools import dropwhile

from tests.simulation.model.entities import capped_sum, entity

MINUTE_MS = 60_000
MAX_TOKENS = 2**52


@entity
class Second:
    times_ms: list = field(default_factory=list)
    holds: list = field(default_factory=list)
    tokens: list = field(default_factory=list)

    def has_left(self, now_ms):
        return abs(now_ms - max(self.times_ms)) >= MINUTE_MS


@entity
class Window:
    seconds: list = field(default_factory=list)

    def recent(self, now_ms):
        return list(dropwhile(lambda second: second.has_left(now_ms), self.seconds))

    def requests(self, now_ms):
        return sum(len(second.holds) for second in self.recent(now_ms))

    def tokens(self, now_ms):
        return sum(capped_sum(second.tokens, MAX_TOKENS) for second in self.recent(now_ms))

    def add(self, now_ms, tokens, *holds):
        self.seconds = self.recent(now_ms)
        if not self.seconds or now_ms // 1000 > max(self.seconds[-1].times_ms) // 1000:
            self.seconds.append(Second())
        self.seconds[-1].times_ms.append(now_ms)
        self.seconds[-1].tokens.append(tokens)
        self.seconds[-1].holds += holds

    def correct(self, now_ms, hold, change):
        for second in self.seconds:
            if hold in second.holds and not second.has_left(now_ms):
                second.tokens.append(change)
                return
        if change > 0:
            self.add(now_ms, change)


def tokens_in(usage):
    return min(usage.input_tokens + usage.cache_read_tokens + usage.output_tokens, MAX_TOKENS)
