"""Calls through a whole ledger. No exception escapes, and replay and a snapshot both give the same state."""

import contextlib
from functools import partial

from google.protobuf.message_factory import GetMessageClass

from fuzz.choices import SEPARATOR, Choices, random_steps
from fuzz.scene import ACCOUNTS, MODELS, TOKENS, Scene
from quotad.admin import accounts, descriptions, money, tokens
from quotad.admin.actor import Actor
from quotad.clock import now_ms
from quotad.deferred import Deferred
from quotad.ledger.commands import upkeep
from quotad.ledger.commands.operations import decide
from quotad.ledger.records.snapshot_read import load
from quotad.ledger.records.snapshot_write import save
from quotad.refusals import Refused
from quotad.rpc.auth import TokenAuthenticator
from quotad.rpc.listeners.dispatch import Dispatcher
from quotad.rpc.quota_service import quota_handlers
from quotad.v1 import admin_pb2, quota_pb2

WORDS = [SEPARATOR]
INTERNAL = 13
RPCS = list(quota_pb2.DESCRIPTOR.services_by_name["QuotaService"].methods)
COMMANDS = [
    (accounts.create_accounts, admin_pb2.CreateAccountsRequest),
    (accounts.update_account, admin_pb2.UpdateAccountRequest),
    (accounts.set_account_template, admin_pb2.SetAccountTemplateRequest),
    (money.credit, admin_pb2.CreditRequest),
    (money.debit, admin_pb2.DebitRequest),
    (money.create_grant, admin_pb2.CreateGrantRequest),
    (money.cancel_grant, admin_pb2.CancelGrantRequest),
    (money.refund, admin_pb2.RefundRequest),
    (money.expire_reservation, admin_pb2.ExpireReservationRequest),
    (descriptions.get_account, admin_pb2.GetAccountRequest),
    (descriptions.list_accounts, admin_pb2.ListAccountsRequest),
    (descriptions.list_reservations, admin_pb2.ListReservationsRequest),
    (tokens.create_token, admin_pb2.CreateTokenRequest),
]
NAMES = [*(account["name"] for account in ACCOUNTS), "team/new"]
TEXTS = {
    "account": NAMES,
    "name": ["team/new", "new", ""],
    "parent": ["", *NAMES],
    "model": MODELS,
    "group": ["", "", "vip"],
    "request_id": ["r", "s", "t", ""],
    "id": ["g", "h", "i", "j"],
    "label": ["fee"],
    "json": ['{"prompt_tokens": 9, "completion_tokens": 2}', '{"input_tokens": 300, "output_tokens": 4}'],
    "value": ["2", "0.5", "0", "1e9"],
    "paths": [field.name for field in admin_pb2.UpdateAccountRequest().rules.DESCRIPTOR.fields],
}
CLOCK_STEPS_MS = (0, 1000, 61_000, 700_000, 86_400_000, -61_000)


def seeds():
    return [random_steps(seed, 16, 48) for seed in range(200)]


def check(data):
    run = Run()
    for step in data.split(SEPARATOR):
        choices = Choices(step, run.texts)
        action = choices.pick([run.call, run.call, run.hold, run.batch_later, run.command, run.call_raw, run.sync])
        with contextlib.suppress(Refused):
            action(choices, choices.pick(TOKENS[:1] * 6 + TOKENS))
    check_state(run)


def check_state(run):
    run.scene.sync()
    chunks = chunks_of(run.ledger.state)
    assert chunks_of(run.scene.replayed()) == chunks, "replay gives another state"
    assert chunks_of(load(chunks)) == chunks, "a snapshot gives another state"


def chunks_of(state):
    chunks = []
    save(state, chunks.append)
    return chunks


def reraise(error):
    raise error


class Run:
    def __init__(self):
        self.scene = Scene()
        self.ledger = self.scene.ledger
        self.handlers = quota_handlers(self.ledger)
        self.dispatcher = Dispatcher(TokenAuthenticator(self.ledger.state), reraise)
        self.ahead_ms = 0
        self.answered = {}
        self.texts = {**TEXTS, "reservation_id": [], "receipt_id": []}

    def call(self, choices, token):
        rpc = choices.pick(RPCS)
        self.send(rpc, token, choices.fill(GetMessageClass(rpc.input_type)()).SerializeToString())

    def call_raw(self, choices, token):
        self.send(choices.pick(RPCS), token, choices.rest())

    def hold(self, choices, token):
        """A Reserve that is likely to be admitted, so that later steps have something to settle."""
        estimate = {"input_tokens": choices.below(256), "output_tokens": choices.below(256)}
        request = quota_pb2.ReserveRequest(account=choices.pick(NAMES), model=choices.pick(MODELS), estimate=estimate)
        self.send(RPCS[0], token, request.SerializeToString())

    def batch_later(self, choices, token):
        self.ahead_ms += choices.pick(CLOCK_STEPS_MS)
        batch = choices.fill(quota_pb2.BatchRequest()).SerializeToString()
        scope = self.ledger.state.account(token.account)
        quota_pb2.BatchResponse.FromString(decide(self.ledger, batch, now_ms() + self.ahead_ms, scope))

    def command(self, choices, token):
        command, takes = choices.pick(COMMANDS)
        actor = Actor(self.ledger, "fuzz", token)
        upkeep.advance(self.ledger, now_ms() + self.ahead_ms, actor.scope)
        command(actor, choices.fill(takes())).SerializeToString()

    def sync(self, choices, token):
        self.scene.sync()

    def send(self, rpc, token, request):
        handler = self.handlers[f"/{rpc.containing_service.full_name}/{rpc.name}"]
        outcome = self.dispatcher.outcome_of(handler, f"Bearer {token.name}".encode(), request)
        if isinstance(outcome, Deferred):
            outcome.then(partial(self.note, rpc))
        else:
            self.note(rpc, outcome)

    def note(self, rpc, outcome):
        assert outcome.code != INTERNAL, outcome.message
        if not outcome.code:
            response = GetMessageClass(rpc.output_type).FromString(outcome.body)
            self.answered[rpc.name] = response
            for name in ("reservation_id", "receipt_id"):
                self.texts[name] += [getattr(response, name)] if hasattr(response, name) else []
