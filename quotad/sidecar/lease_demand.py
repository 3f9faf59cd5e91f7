"""Which accounts a sidecar wants leases on, and how large. A lease is sized to last its term at the present rate."""

import heapq
from collections import deque
from itertools import islice

from quotad.ledger.leases import lend
from quotad.ledger.ledger import Ledger
from quotad.ledger.state.accounts import Account
from quotad.link.v1.link_pb2 import Ask
from quotad.sidecar.gates import Demand, NodeGate, is_leased

# An account is busy once it has this many Reserves between two reviews, and idle when it has none.
BUSY_RESERVES = 2
REVIEW_MS = 10_000
# $5: room for one long request to a dear model, on an account that has so far made only cheap ones.
SMALLEST_WANTED_QUOTA = 2_500_000
LARGEST_WANTED_QUOTA = 2**56
WANTED_HOLDS = 32
LEAST_HOLDS = 2
FASTEST_GROWTH = 64
DECLINED_MS = 1000
SHORTEST_RENEWED_MS = 500


class Demands:
    def __init__(self, ledger: Ledger, gate: NodeGate) -> None:
        self._ledger = ledger
        self._gate = gate
        self._by_name: dict[str, Demand] = {}
        self._hungry: dict[str, Demand] = {}
        self._reviews: deque[tuple[int, Demand]] = deque()
        self._renewals: list[tuple[int, str, int]] = []  # A heap of (when, account, the end of its lease).
        self._term_ms = 0

    @property
    def any_hungry(self) -> bool:
        return bool(self._hungry or self._gate.hungry)

    def note_forwarded(self, name: str, held_quota: int, now_ms: int) -> None:
        """The authority admitted a Reserve."""
        demand = self._of(name, now_ms)
        demand.reserves += 1
        if held_quota > demand.largest_hold:
            demand.largest_hold = held_quota
        if demand.reserves >= BUSY_RESERVES and now_ms >= demand.not_before_ms:
            demand.not_before_ms = now_ms + DECLINED_MS
            self._hungry[name] = demand

    def take_asks(self, most: int, now_ms: int) -> list[Ask]:
        self._hungry.update((demand.name, demand) for demand in self._gate.hungry)
        self._gate.hungry.clear()
        return [self.ask_for(self._hungry.pop(name).name, now_ms) for name in list(islice(self._hungry, most))]

    def ask_again(self, name: str) -> None:
        if name in self._by_name:
            self._hungry[name] = self._by_name[name]

    def ask_for(self, name: str, now_ms: int) -> Ask:
        demand = self._of(name, now_ms)
        wanted, free = max(SMALLEST_WANTED_QUOTA, WANTED_HOLDS * demand.largest_hold), 0
        account = demand.account
        if account is not None and account.grants is not None and is_leased(self._ledger, account):
            free = account.grants.remaining - account.grants.held
            for_a_term = (demand.leased_quota - free) * self._term_ms // max(1, now_ms - demand.leased_ms)
            wanted = max(wanted, min(for_a_term, FASTEST_GROWTH * demand.leased_quota))
        least = min(LEAST_HOLDS * demand.largest_hold, LARGEST_WANTED_QUOTA)
        return Ask(account=name, wanted_quota=min(wanted, LARGEST_WANTED_QUOTA), least_quota=least)

    def note_lease(self, account: Account, quota: int, end_ms: int, now_ms: int) -> None:
        demand, listed = self._of(account.name.decode(), now_ms), self._gate.demands
        demand.account, demand.leased_quota, demand.low_water = account, quota, quota // 2
        demand.leased_ms, demand.end_ms, demand.not_before_ms = now_ms, end_ms, 0
        listed.extend([None] * (account.number - len(listed)))
        listed[account.number - 1] = demand
        self._hungry.pop(demand.name, None)
        self._term_ms = max(self._term_ms, end_ms - now_ms)
        if end_ms - now_ms >= SHORTEST_RENEWED_MS:
            heapq.heappush(self._renewals, ((now_ms + end_ms) // 2, demand.name, end_ms))

    def tend(self, now_ms: int) -> None:
        """Renews leases halfway through their terms, and hands back those of idle accounts."""
        while self._renewals and self._renewals[0][0] <= now_ms:
            _, name, end_ms = heapq.heappop(self._renewals)
            demand = self._by_name.get(name)
            if demand and demand.account and demand.end_ms == end_ms and is_leased(self._ledger, demand.account):
                self._hungry[name] = demand
        # While the node is cut off an idle lease could not be handed back, and may yet be of use.
        while self._reviews and self._reviews[0][0] <= now_ms and not self._gate.cut_off:
            _, demand = self._reviews.popleft()
            if demand.reserves:
                demand.reserves, demand.largest_hold = 0, demand.largest_hold * 3 // 4
                self._reviews.append((now_ms + REVIEW_MS, demand))
            else:
                self._forget(demand)

    def end_all(self) -> None:
        for demand in list(self._by_name.values()):
            self._forget(demand)
        self._reviews.clear()
        self._renewals.clear()
        self._gate.hungry.clear()

    def _of(self, name: str, now_ms: int) -> Demand:
        demand = self._by_name.get(name)
        if demand is None:
            demand = self._by_name[name] = Demand()
            demand.name = name
            self._reviews.append((now_ms + REVIEW_MS, demand))
        return demand

    def _forget(self, demand: Demand) -> None:
        del self._by_name[demand.name]
        self._hungry.pop(demand.name, None)
        if demand.account is not None:
            lend.end_lease(self._ledger, demand.account)
            self._gate.demands[demand.account.number - 1] = None
