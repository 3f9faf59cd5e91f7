"""One seed's run: turns of requests, with a wayward clock, an unreliable network, restarts and crashes."""

import pickle
from collections import Counter
from contextlib import closing
from functools import partial
from random import Random

from google.protobuf.text_format import MessageToString

from quotad.ledger.limits import Limits
from quotad.ledger.records.snapshot_read import load
from quotad.v1.admin_pb2 import GetAccountRequest, GetAccountResponse, ListAccountsRequest, ListReservationsRequest
from quotad.v1.errors_pb2 import Status
from quotad.v1.quota_pb2 import CommitResponse
from tests.simulation import invariants
from tests.simulation.disks import SNAPSHOT_STEPS, WRITE_STEPS, Crash, MemoryDisk, RealDisk, saved
from tests.simulation.model.books import Books
from tests.simulation.model.judge import judge
from tests.simulation.node import Node
from tests.simulation.selling import SellingWorkload
from tests.simulation.workload import Workload

TURNS = 50
REAL_DISK_EVERY = 8
SELLING_EVERY = 5
HOUR_MS = 3_600_000
# Just before clocks change in Berlin, Santiago and Lord Howe, a leap day, and a month's end.
STARTS_MS = (1_806_190_000_000, 1_806_796_000_000, 1_820_100_000_000, 1_835_390_000_000, 1_801_439_000_000)
STEPS_MS = (0, 0, 0, 0, 1, 250, 1000, 1000, 5000, 20_000)
LEAPS_MS = (60_000, 600_000, HOUR_MS, 24 * HOUR_MS, 45 * 24 * HOUR_MS)


class SeedFailed(AssertionError):
    pass


def simulate(seed, trace=None):
    """Returns how often the run reached each refusal, kind of record and crash. `trace` is given each event."""
    simulation = Simulation(seed, trace)
    with closing(simulation.node):
        try:
            simulation.run()
        except Exception as error:
            raise SeedFailed(
                f"seed {seed}: {type(error).__name__}: {error}\n  at: {simulation.last_event()}\n"
                f"  run it again with: make simulate SEED={seed}"
            ) from error
    return simulation.reached


class Simulation:
    def __init__(self, seed, trace):
        self.random, self.trace, self.event = Random(seed), trace, ()
        disk = (MemoryDisk if seed % REAL_DISK_EVERY else RealDisk)(Random(seed))
        self.node, self.books = Node(disk, Random(seed)), Books()
        self.selling = seed % SELLING_EVERY == 1
        self.workload = SellingWorkload(self.random) if self.selling else Workload(self.random, self.chance(0.2))
        self.within_holds = self.workload.careful
        self.now_ms = self.random.choice(STARTS_MS)
        self.sent, self.delayed, self.answered, self.reached = [], [], [], Counter()

    def run(self):
        self.start(self.node.disk.recover())
        for request in self.workload.opening():
            self.call(request, self.hear)
            self.node.finish_turn()
        for _ in range(TURNS):
            self.move_clock()
            self.turn()
            if self.chance(0.06):
                self.snapshot()
            if self.chance(0.02):
                self.restart(saved(self.node.ledger.state), crashed=False)
        self.check_history()

    def chance(self, share):
        return self.random.random() < share

    # Time

    def move_clock(self):
        if self.chance(0.04) and not (self.workload.careful or self.selling):
            self.look()
            self.node.finish_turn()
            self.now_ms -= self.random.choice(STEPS_MS + LEAPS_MS)
            self.reached["fault", "clock set back"] += 1
        elif self.chance(0.12) and (deadlines_ms := self.books.deadlines_ms()):
            self.now_ms = self.random.choice(deadlines_ms[:3]) - self.chance(0.3)
        else:
            self.now_ms += self.random.choice(LEAPS_MS if self.chance(0.04) else STEPS_MS)
        self.note("the time is", self.now_ms)

    def pass_time(self):
        self.workload.now_ms = self.now_ms
        self.node.tend(self.now_ms)
        self.books.advance(self.now_ms)
        if self.selling:
            self.look()

    def look(self):
        """The ledger turns a period, or follows a plan, when it next looks, and the model at once. Now they agree."""
        self.call(ListAccountsRequest(), self.hear)

    # Requests

    def turn(self):
        crash_step = self.random.choice(list(WRITE_STEPS)) if self.chance(0.05) else None
        moments = {}

        def mark():
            if crash_step:
                moments[self.node.ledger.state.sequence] = pickle.dumps(self.books), saved(self.node.ledger.state)

        mark()
        self.pass_time()
        requests = [self.next_request() for _ in range(self.random.randint(1, 4))]
        if self.within_holds:
            requests.append(GetAccountRequest(account=self.workload.account()))
        overlaps_from = self.random.randrange(2 * len(requests))
        for index, request in enumerate(requests):
            if index == overlaps_from:
                mark()
                self.node.begin_write()
            self.call(request, self.lose if self.chance(0.05) else self.hear)
        mark()
        try:
            self.node.finish_turn(crash_step, writes_before_crash=self.chance(0.3))
        except Crash:
            self.note("crash", crash_step)
            self.reached["crash", crash_step, type(self.node.disk).__name__] += 1
            self.delayed += requests
            books, state = moments[self.node.synced]
            self.books = pickle.loads(books)
            self.restart(state)

    def next_request(self):
        """A new request, one that was held up or went unanswered, or a stray copy of an old one."""
        if self.delayed and self.chance(0.3):
            return self.delayed.pop(self.random.randrange(len(self.delayed)))
        if self.sent and self.chance(0.1):
            return self.random.choice(self.sent[-12:])
        if self.chance(0.05):
            self.delayed.append(self.workload.request())
        self.sent.append(self.workload.request())
        return self.sent[-1]

    def call(self, request, reply):
        self.event = (request,)
        response = self.node.call(request, self.now_ms, partial(reply, request))
        self.note(request, "->", response)
        judge(self.books, request, response)
        if isinstance(response, Status):
            self.reached["refusal", response.reason] += 1
        elif isinstance(response, CommitResponse) and (response.adjustment_quota > 0 or response.marks):
            self.within_holds = False
        elif isinstance(response, GetAccountResponse) and self.within_holds:
            invariants.check_limits(response)
            self.reached["check", "limits"] += 1
        self.reached["calls",] += 1
        if self.selling and not isinstance(request, ListAccountsRequest):
            self.look()

    def hear(self, request, response):
        self.workload.hear(request, response)
        self.answered.append((request, response))

    def lose(self, request, response):
        self.delayed.append(request)
        self.reached["fault", "lost reply"] += 1

    # Stopping and starting

    def snapshot(self):
        crash_step = self.random.choice(SNAPSHOT_STEPS) if self.chance(0.4) else None
        self.note("snapshot", crash_step)
        self.node.disk.snapshot(self.node.ledger.state, crash_step)
        if crash_step:
            self.reached["crash", crash_step, type(self.node.disk).__name__] += 1
            self.restart(saved(self.node.ledger.state))

    def restart(self, durable_state, crashed=True):
        self.note("restart")
        self.node.disk.stop(crashed)
        state = self.node.disk.recover()
        assert saved(state) == durable_state, "recovery gives another state than the one that was on disk"
        self.now_ms += self.random.choice(LEAPS_MS if self.chance(0.15) else STEPS_MS)
        self.start(state)

    def start(self, state):
        choice = self.random.choice
        limits = Limits(
            default_ttl_ms=choice([20_000, 600_000]),
            late_commit_ms=choice([5000, 60_000, 24 * HOUR_MS]),
            charge_id_ms=choice([5000, HOUR_MS]),
            session_idle_ms=choice([3000, HOUR_MS]) if self.selling else HOUR_MS,
            max_reservations=choice([4, 400, 400, 400]),
            max_charge_ids=choice([2, 400, 400]),
            remembered_settlements=choice([1, 3, 100]),
        )
        self.note("start at", self.now_ms, limits)
        self.node.start(state, limits, self.now_ms)
        self.books.start(limits)
        self.pass_time()
        self.node.finish_turn()

    def check_history(self):
        self.call(ListReservationsRequest(), self.hear)
        for name in self.books.accounts:
            self.call(GetAccountRequest(account=name), self.hear)
        self.node.finish_turn()
        self.note("the checks of the whole history")
        journal, state = self.node.disk.journal, self.node.ledger.state
        records = invariants.records_of(journal)
        invariants.check_nothing_twice(records)
        invariants.check_nothing_lost(records, self.answered)
        invariants.check_audit(journal, state, self.books.costs)
        invariants.check_alerts(records, self.books.alerts)
        if self.workload.careful:
            invariants.check_request_rates(self.books)
        assert saved(load(saved(state))) == saved(state), "a snapshot loads as another state"
        self.reached.update(("record", record.WhichOneof("change")) for record in records)
        self.reached["record", "correction"] += sum(record.refunded.HasField("correction") for record in records)

    def note(self, *event):
        self.event = event
        if self.trace:
            self.trace(self.last_event())

    def last_event(self):
        return " ".join(
            f"{type(part).__name__}({MessageToString(part, as_one_line=True)})"
            if hasattr(part, "DESCRIPTOR")
            else str(part)
            for part in self.event
        )
