"""The shells of daemon/server.py and daemon/link.py, on the world's time and network."""

from bisect import bisect_left
from functools import partial

from quotad.admin.actor import TOKEN_KEY_PREFIX, Actor
from quotad.admin.starting import start_ledger
from quotad.deferred import gathered
from quotad.ledger.commands import operations, upkeep
from quotad.ledger.commands.gate import follow
from quotad.ledger.limits import Limits
from quotad.link.v1.link_pb2 import ForwardResponse, Outcome
from quotad.sidecar.authority import Authority
from quotad.sidecar.node import HEARTBEAT_MS, REPORT_MS, Sidecar
from quotad.store.journal import read_record
from tests.sidecar.fleet.world import EPOCH_MS
from tests.simulation.disks import MemoryDisk, saved

LIMITS = Limits()
TIMEOUT_MS = 3000
RETRY_MS = 250


class Disk(MemoryDisk):
    def block_holding(self, sequence):
        return self.written[bisect_left(self.written, sequence, key=lambda block: block.last)]


class Machine:
    def __init__(self, world, name, rate=1.0, offset_ms=0):
        self.world, self.name, self._rate, self._offset_ms = world, name, rate, offset_ms
        self.disk, self.ledger, self.dies_at_write = Disk(world.random), None, False

    @property
    def now(self):
        return EPOCH_MS + self._offset_ms + self.world.leapt_ms + int(self.world.now * self._rate)

    def open_ledger(self, sidecar):
        read = partial(read_record, self.disk)
        self.ledger = start_ledger(self.disk.recover(), LIMITS, read, self.now, self.world.random.randbytes, sidecar)

    def write(self):
        """Returns whether the machine is still alive, and so may send what it has decided."""
        if self.ledger is None:
            return False
        block = self.ledger.take_block()
        if block and self.dies_at_write:
            self.disk.write(block, self.world.random.choice(("before the write", "after the sync")))
            self.crash()
        elif block:
            self.disk.write(block, None)
        return self.ledger is not None

    def crash(self):
        self.world.note("crash", self.name)
        self.ledger, self.dies_at_write = None, False

    def snapshot(self):
        if self.write():
            assert saved(self.disk.recover()) == saved(self.ledger.state), f"{self.name} replays to another state"
            self.disk.snapshot(self.ledger.state, None)

    def in_this_run(self, action):
        """The action, unless the machine has crashed by the time that it is called."""
        ledger = self.ledger
        return lambda *arguments: self.ledger is ledger and action(*arguments)

    def when_written(self, send):
        """A reply waits for the end of the turn, and for the disk."""
        turn_ends = self.in_this_run(lambda answer: self.write() and send(answer))
        return lambda answer: self.world.after(0, turn_ends, answer)

    def decide(self, batch, token):
        scope = self.ledger.state.account(self.ledger.state.settings[TOKEN_KEY_PREFIX + token].token.token.account)
        return follow(self.ledger, operations.decide(self.ledger, batch, self.now, scope), token)

    def serve(self, batch, token, reply):
        if self.ledger and TOKEN_KEY_PREFIX + token in self.ledger.state.settings:
            self.decide(batch, token).then(self.when_written(reply))


class AuthorityMachine(Machine):
    def start(self, lease_ms):
        self.open_ledger(sidecar=False)
        self.core = Authority(self.ledger, lease_ms)
        self._tend_again = self.in_this_run(self._tend)
        self._tend()

    def _tend(self):
        self.core.tend(self.now)
        self.world.after(100, self._tend_again)

    def command(self, command, request):
        """None if the authority is down, or dies of it. The command may have taken effect even so."""
        if self.ledger is None:
            return None
        upkeep.advance(self.ledger, self.now, None)
        response = command(Actor(self.ledger, "operator"), request)
        return response if self.write() else None

    def receive(self, method, request, send):
        if self.ledger is None:
            return
        reply = self.when_written(send)
        if method == "Sync":
            reply(self.core.sync(request, self.now))
        elif method == "Forward" and 0 < request.deadline_ms < self.now:
            self.world.note("late forward")
        elif method == "Forward":
            answers = gathered([self.decide(call.request, call.token) for call in request.calls])
            answers.then(lambda bodies: reply(ForwardResponse(outcomes=[Outcome(body=body) for body in bodies])))
        elif request in self.ledger.state.fleet.nodes:
            self.core.watch(request, self.now).then(reply)


class NodeMachine(Machine):
    def start(self, authority):
        self.open_ledger(sidecar=True)
        self.authority, self.core = authority, Sidecar(self.ledger, self.disk.block_holding, self.name)
        self.number, self._syncing, self._watching, self._poll_at = self.ledger.state.node, False, False, None
        self.core.on_work = partial(self._poll_in, 0)
        self._poll_in(0)

    def serve(self, batch, token, reply):
        super().serve(batch, token, reply)
        if self.ledger:
            self._poll_in(20)

    def set_clock(self, step_ms):
        self._offset_ms += step_ms
        if self.ledger:
            self.core.clock_was_set()

    def reconnect(self):
        """Gives up on a Watch that may have been lost."""
        self._watched(None)

    def _poll_in(self, delay_ms):
        if self._poll_at is None or self.world.now + delay_ms < self._poll_at:
            self._poll_at = self.world.now + delay_ms
            self.world.after(delay_ms, self.in_this_run(self._poll))

    def _poll(self):
        if self._poll_at != self.world.now:
            return
        self._poll_at = None
        while len(self.core.outbox) and self.write():
            parcel = self.core.outbox.take(self.now)
            self._call("Forward", parcel.request, partial(self._forwarded, parcel))
        if self.ledger and not self._syncing and self.core.is_sync_due(self.now):
            request = self.core.next_sync(self.now, self._write_for_sync)
            self._syncing = True
            if self.write():
                self._call("Sync", request, self._synced)
        if self.ledger and not self._syncing:
            self._poll_in(HEARTBEAT_MS if self.core.has_reported_all else REPORT_MS)

    def _write_for_sync(self):
        dying, self.dies_at_write = self.dies_at_write, False
        self.write()
        self.dies_at_write = dying

    def _call(self, method, request, then, timeout_ms=TIMEOUT_MS):
        """`then` gets the first response, or None."""
        waiting = [self.in_this_run(then)]

        def finish(response):
            if waiting:
                waiting.pop()(response)

        send_back = partial(self.world.carry, self, finish)
        self.world.carry(self, self.authority.receive, method, request, send_back, repeatable=True)
        self.world.after(timeout_ms if self.authority.ledger else 10, finish, None)

    def _forwarded(self, parcel, response):
        self.core.outbox.deliver(parcel, response, self.now)
        self._poll_in(20)

    def _synced(self, response):
        if response is None:
            self.core.sync_failed()
        else:
            self.core.synced(response, self.now)
            self.world.reached["lease"] += sum(bool(offer.number) for offer in response.offers)
            self.world.reached["recall"] += len(response.recalls)
            self.world.reached["relay"] += len(response.relays)
            self._watch()
        self.world.after(0 if response else RETRY_MS, self.in_this_run(self._resume))

    def _resume(self):
        self._syncing = False
        self._poll_in(0)

    def _watch(self):
        if not self._watching:
            self._watching = True
            self._call("Watch", self.number, self._watched, timeout_ms=8000)

    def _watched(self, response):
        self._watching = False
        self.core.hurry()
