"""What the authority keeps in memory about each node: when it last called, and what is waiting for its next call."""

from dataclasses import dataclass, field

from quotad.deferred import Deferred
from quotad.ledger.commands.gate import Errand
from quotad.ledger.state.fleet import Lease
from quotad.link.v1.link_pb2 import Relay

IN_TOUCH_MS = 3000
WATCH_MS = 5000


@dataclass
class Contact:
    last_call_ms: int | None = None
    left: bool = False
    version: str = ""
    lag_records: int = 0
    recalling: dict[int, Lease] = field(default_factory=dict)
    ended: set[int] = field(default_factory=set)
    """Leases that the node no longer spends. What remains of them is held by its open reservations."""
    unsent_relays: list[Relay] = field(default_factory=list)
    relayed: dict[int, tuple[Errand, int]] = field(default_factory=dict)
    """By id, each with its deadline."""
    has_news: bool = False
    watch: Deferred[bool] | None = None
    watch_since_ms: int = 0

    def is_in_touch(self, now_ms: int) -> bool:
        return self.last_call_ms is not None and not self.left and abs(now_ms - self.last_call_ms) < IN_TOUCH_MS

    def recall(self, lease: Lease) -> None:
        if lease.number not in self.ended and lease.number not in self.recalling:
            self.recalling[lease.number] = lease
            self.wake()

    def wake(self) -> None:
        self.has_news = self.watch is None
        self.end_watch()

    def start_watch(self, now_ms: int) -> Deferred[bool]:
        self.end_watch()
        watch = self.watch = Deferred()
        self.watch_since_ms = now_ms
        if self.has_news:
            self.wake()
        return watch

    def end_watch(self) -> None:
        watch, self.watch = self.watch, None
        if watch is not None:
            watch.give(True)

    def tend(self, now_ms: int) -> None:
        if abs(now_ms - self.watch_since_ms) >= WATCH_MS:
            self.end_watch()
        for id, (errand, deadline_ms) in list(self.relayed.items()):
            if now_ms >= deadline_ms:
                del self.relayed[id]
                errand.finish(errand.refusal)
        self.unsent_relays = [relay for relay in self.unsent_relays if relay.id in self.relayed]
