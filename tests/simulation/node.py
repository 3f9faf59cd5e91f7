"""One daemon without its listeners: a ledger, group commit and a disk, driven a turn of the event loop at a time."""

import asyncio
from copy import copy
from functools import partial

from quotad.admin import accounts, descriptions, money, plans, prices, repricing
from quotad.admin.actor import Actor
from quotad.admin.starting import start_ledger
from quotad.ledger.commands import operations, upkeep
from quotad.refusals import Refused
from quotad.store.group_commit import GroupCommit
from quotad.store.journal import read_record
from quotad.v1.errors_pb2 import Status
from quotad.v1.history_pb2 import RepriceResponse
from quotad.v1.quota_pb2 import BatchRequest, BatchResponse, Operation
from tests.simulation.disks import WRITE_STEPS, Crash


def _reprice(actor, request):
    book = repricing.checked_book(actor, request)
    return RepriceResponse(repricings=[repricing.reprice_one(actor, request, book, id) for id in request.receipt_ids])


VERBS = {field.message_type.name: field.name for field in Operation.DESCRIPTOR.fields}
COMMANDS = {
    "CreateAccountsRequest": accounts.create_accounts,
    "UpdateAccountRequest": accounts.update_account,
    "SetAccountTemplateRequest": accounts.set_account_template,
    "SetPlanRequest": plans.set_plan,
    "ListPlansRequest": plans.list_plans,
    "DeletePlanRequest": plans.delete_plan,
    "CreditRequest": money.credit,
    "DebitRequest": money.debit,
    "CreateGrantRequest": money.create_grant,
    "CancelGrantRequest": money.cancel_grant,
    "RefundRequest": money.refund,
    "ExpireReservationRequest": money.expire_reservation,
    "SetPricesRequest": prices.set_prices,
    "RepriceRequest": _reprice,
    "GetPricesRequest": prices.get_prices,
    "GetAccountRequest": descriptions.get_account,
    "ListAccountsRequest": descriptions.list_accounts,
    "ListReservationsRequest": descriptions.list_reservations,
}


def answer(ledger, request, now_ms):
    """The response to any request, or a Status if it is refused."""
    kind = type(request).__name__
    if kind in VERBS:
        batch = BatchRequest(operations=[{VERBS[kind]: request}]).SerializeToString()
        (result,) = BatchResponse.FromString(operations.decide(ledger, batch, now_ms)).results
        return getattr(result, result.WhichOneof("response"))
    upkeep.advance(ledger, now_ms, None)
    try:
        return COMMANDS[kind](Actor(ledger, "operator"), copy(request))
    except Refused as refusal:
        return Status(reason=refusal.reason, message=str(refusal))


class Node:
    def __init__(self, disk, random):
        self.disk, self._random = disk, random
        self._loop = asyncio.new_event_loop()
        self._crash_step = self._failure = self._in_flight = None

    def start(self, state, limits, now_ms):
        async def group_commit():
            return GroupCommit(self.ledger, self, self._fail, clock=lambda: 0)

        read, self._in_flight = partial(read_record, self), None
        self.ledger = start_ledger(state, limits, read, now_ms, self._random.randbytes)
        self.synced = self.ledger.taken_sequence
        self._commits = self._loop.run_until_complete(group_commit())

    def tend(self, now_ms):
        while upkeep.advance(self.ledger, now_ms, None):
            pass

    def call(self, request, now_ms, reply):
        """Returns the answer at once, for the judge. The caller gets it through `reply`, when the node sends it."""
        response = answer(self.ledger, request, now_ms)
        self._commits.after_sync(partial(self._send, self.ledger.state.sequence, reply, response))
        return response

    def begin_write(self):
        """What has been decided is in flight until the turn is finished."""
        self._commits.after_sync(lambda: None)
        self._turn_loop()

    def finish_turn(self, crash_step=None, writes_before_crash=0):
        """Raises Crash if a step is given and there are enough blocks to write."""
        self._crash_step, self._writes_before_crash = crash_step, writes_before_crash
        self.begin_write()
        while self._in_flight:
            self._loop.call_soon(self._in_flight[1])
            self._turn_loop()

    def close(self):
        self._loop.close()
        self.disk.remove()

    def begin_append(self, block, when_done):
        assert not self._in_flight, "two appends are in flight"
        self._in_flight = block, when_done

    def finish_append(self):
        if self._in_flight:
            (block, _), self._in_flight = self._in_flight, None
            crash_step = None if self._writes_before_crash else self._crash_step
            self._writes_before_crash = 0
            self.disk.write(block, crash_step)
            if WRITE_STEPS.get(crash_step, True):
                self.synced = block.last
            if crash_step:
                raise Crash

    def block_holding(self, sequence):
        return self._in_flight[0] if sequence > self.synced else self.disk.journal.block_holding(sequence)

    def _turn_loop(self):
        self._failure = None
        self._loop.call_soon(self._loop.stop)
        self._loop.run_forever()
        if self._failure:
            raise self._failure

    def _send(self, sequence, reply, response):
        assert sequence <= self.synced, "a reply was sent before what it saw was on disk"
        reply(response)

    def _fail(self, error):
        self._failure = error
