"""One seed: traffic and faults for a while, then calm, then the judge."""

import random

from quotad.admin import money
from quotad.refusals import Refused
from quotad.sidecar.admin import NodeCommands
from quotad.v1 import admin_pb2, node_pb2
from tests.sidecar.fleet.books import ACCOUNTS, Books
from tests.sidecar.fleet.gateways import Gateways
from tests.sidecar.fleet.machines import AuthorityMachine, NodeMachine
from tests.sidecar.fleet.world import World

STORM_MS = 12_000
PAST_EVERY_HOLD_MS = 800_000


def simulate(seed, show=None):
    """Returns a count of what happened."""
    run = Run(World(random.Random(seed), show))
    try:
        run.storm()
        run.calm()
    except Exception as error:
        raise AssertionError(f"seed {seed} failed, as `make simulate-fleet SEED={seed}` shows: {error!r}") from error
    return run.world.reached


class Run:
    def __init__(self, world):
        self.world, self.random = world, world.random
        self.lease_ms = self.random.choice((1500, 4000, 60_000))
        self.authority = AuthorityMachine(world, "authority")
        self.nodes = [self._new_node(f"node{index}") for index in range(self.random.randint(2, 3))]
        self.gateways = Gateways(world, self.nodes, self.authority, lambda job: self.books.check_admission(job))
        self.books = Books(world, self.authority, self.gateways.jobs)
        self.authority.start(self.lease_ms)
        self.books.open()
        for node in self.nodes:
            node.start(self.authority)
        self.gone, self.is_calm = [], False

    def _new_node(self, name):
        return NodeMachine(self.world, name, self.random.uniform(0.985, 1.015), self.random.randint(-5000, 5000))

    def storm(self):
        world, random = self.world, self.random
        world.loss, world.repeats, world.lateness = (random.choice((0, most / 5, most)) for most in (0.04, 0.3, 0.02))
        self.gateways.lost_replies = random.choice((0, 0.1))
        self.gateways.overruns = random.choice((0, 0, 0, 0.2))
        busy = random.choices(list(ACCOUNTS), (4, 4, 1, 4, 4), k=2)
        for _ in range(random.randint(4, 8)):
            account, start_ms = random.choice(busy), random.randint(100, STORM_MS - 3000)
            place = random.choice((None, *self.nodes))
            for _ in range(random.randint(6, 20)):
                token = "team" if world.chance(0.3 if "key" in account else 0.03) else "all"
                tokens = random.choice((1, 3, 10, 10, 10, 20, 20, 40, 40, 300))
                world.after(start_ms + random.randint(0, 3000), self.gateways.start, account, token, tokens, place)
        weights = {self.partition: 5, self.crash: 5, self.snapshot: 3, self.set_clock: 1, self.administer: 4}
        weights |= {self.drain: 1, self.stop_for_good: 1, self.retire: 1}
        for fault in random.choices(list(weights), weights.values(), k=random.randint(0, 8)):
            world.after(random.randint(100, STORM_MS), fault)
        world.run_until(STORM_MS + 1)

    def partition(self):
        node = self.random.choice(self.nodes)
        self.world.note("partition", node.name)
        self.world.cut.add(node)
        self.world.after(self.random.choice((300, 2000, 8000)), self.world.cut.discard, node)

    def crash(self):
        machine = self.random.choice([self.authority, *self.nodes])
        if machine.ledger and self.world.chance(0.3):
            machine.crash()
        else:
            machine.dies_at_write = True
        self.world.after(self.random.choice((100, 1000, 4000)), self._revive, machine)

    def _revive(self, machine):
        machine.dies_at_write = False
        if machine.ledger is None and machine not in self.gone:
            machine.start(self.lease_ms if machine is self.authority else self.authority)

    def snapshot(self):
        self.world.note("snapshot")
        for machine in (self.authority, *self.nodes):
            machine.snapshot()

    def set_clock(self):
        self.world.note("clock set")
        self.random.choice(self.nodes).set_clock(self.random.randint(-20_000, 20_000))

    def administer(self):
        match self.random.randrange(3):
            case 0:
                self.books.change_prices()
            case 1:
                self.books.credit(self.random.choice(sorted(self.books.credited)), self.random.choice((100, 10_000)))
            case 2 if self.books.solo_refuses_from_ms is None and self.books.set_solo_disabled(True):
                self.books.solo_refuses_from_ms = self.world.now + self.lease_ms

    def _node_command(self, name, request):
        try:
            return self.authority.ledger and self.authority.command(
                getattr(NodeCommands(self.authority.core.contacts), name), request
            )
        except Refused as refused:
            assert refused.reason in ("UNKNOWN_NODE", "NODE_RUNNING") or "is retired" in str(refused)
            return None

    def drain(self):
        if self._node_command("drain_node", node_pb2.DrainNodeRequest(node=self.random.choice(self.nodes).name)):
            self.world.note("drain")

    def stop_for_good(self):
        """As on SIGTERM, with reservations still open. The node is retired afterwards, and nothing may be lost."""
        node = self.random.choice(self.nodes[1:])
        if node.ledger:
            node.core.stop_leasing()
            self.world.after(300, node.in_this_run(self._leave), node)

    def _leave(self, node):
        node.core.leaving = True
        node.core.hurry()
        if node.write() and node.core.has_reported_all:
            self.world.note("clean stop", node.name)
            node.crash()
            self.gone.append(node)
        elif node.ledger and self.world.now < STORM_MS + 4000:
            self.world.after(200, node.in_this_run(self._leave), node)
        elif node.ledger:
            node.core.leaving = False

    def retire(self):
        """The node has lost its disk, or is only cut off and will come back."""
        node = self.random.choice(self.nodes[1:])
        self.world.cut.add(node)
        if self.world.chance(0.5) and node not in self.gone:
            self.world.note("lost disk", node.name)
            node.crash()
            self.gone.append(node)
            self.books.abandoned.add(node.number)
        self.world.after(3500, self._retire_now, node)

    def _retire_now(self, node):
        if self.is_calm and node not in self.gone:
            return
        if node not in self.gone:
            self.books.abandoned.add(node.number)
        retired = self._node_command("retire_node", node_pb2.RetireNodeRequest(node=f"{node.number:08x}"))
        if retired:
            self.world.note("retire", node.name)
            self.world.reached["adopted reservation"] += retired.adopted_reservations
        self.world.after(self.random.choice((500, 5000)), self.world.cut.discard, node)

    def calm(self):
        world = self.world
        world.loss = world.repeats = world.lateness = self.gateways.lost_replies = 0
        self._wait_for(lambda: world.now > STORM_MS + 4500 and self._is_settled())
        self.is_calm = True
        self.snapshot()
        self._pass_every_hold()
        surviving = [node for node in self.nodes if node not in self.gone]
        self.books.check_at_rest(surviving)
        self._spend_the_last_point(surviving[0])
        self._refund_by_a_nodes_receipt()

    def _is_settled(self):
        for node in self.gone:
            known = self.authority.ledger and self.authority.ledger.state.fleet.nodes.get(node.number)
            if known and not known.retired:
                self._retire_now(node)
        return all(job.outcome for job in self.gateways.jobs)

    def _wait_for(self, condition):
        for _ in range(200):
            if condition():
                return
            self.world.run_until(self.world.now + 500)
        raise AssertionError("the fleet never came to rest")

    def _pass_every_hold(self):
        """Holds whose answers were lost expire, and idle leases go back."""
        self.world.cut.clear()
        self.world.leap(PAST_EVERY_HOLD_MS)
        fleet = self.authority.ledger.state.fleet
        nodes = [node for node in self.nodes if node not in self.gone]
        for node in nodes:
            node.reconnect()
        self.world.run_until(self.world.now + 1200)
        self._wait_for(
            lambda: (
                self._is_settled()
                and all(node.core.has_reported_all and not node.core.gate.cut_off for node in nodes)
                and not any(node.leases for node in fleet.nodes.values())
            )
        )

    def _spend_the_last_point(self, node):
        """Even when another node has just leased some of it."""
        self.books.solo_refuses_from_ms = None
        self.books.set_solo_disabled(False)
        solo, price = self.authority.ledger.state.account("solo"), self.books.unit_price
        for place in self.nodes:
            for _ in range(2 * (place not in self.gone)):
                self.gateways.start("solo", "all", 1, place, settles=False)
        self.world.run_until(self.world.now + 300)
        held = sum(job.held for job in self.gateways.jobs)
        if (tokens := (solo.balance - held) // price) > 0:
            job = self.gateways.start("solo", "all", tokens, node, settles=False)
            self._wait_for(lambda: job.held or job.outcome)
            assert job.held, f"the last {solo.balance - held} points could not be held: {job}"
            self.world.note("last point")

    def _refund_by_a_nodes_receipt(self):
        for job in self.random.sample(self.gateways.jobs, 3):
            if job.charged and int(job.receipt_id.partition("-")[0], 16) not in self.books.abandoned:
                refund = admin_pb2.RefundRequest(id=job.name, receipt_id=job.receipt_id)
                refunded = self.authority.command(money.refund, refund)
                assert (refunded.account, refunded.refunded_quota) == (job.account, job.charged)
                self.world.note("refund")
