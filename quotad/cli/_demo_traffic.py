"""Made-up traffic for the demo's console: a month of the past, then a trickle while it serves."""

import contextlib
import random
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import grpc

from quotad.admin import accounts, money
from quotad.admin.actor import Actor
from quotad.admin.starting import start_ledger
from quotad.clock import now_ms
from quotad.constants import QUOTA_PER_DOLLAR
from quotad.daemon.scratch import ScratchDaemon
from quotad.daemon.starting_prices import load_starting_prices
from quotad.importers.prices.files import read_prices
from quotad.ledger.commands.operations import decide
from quotad.ledger.limits import Limits
from quotad.store.directory import DataDirectory
from quotad.store.journal import read_record
from quotad.store.store import Store
from quotad.v1.account_pb2 import PERIOD_UNIT_MONTH, AccountRules, AccountSpec, Budget, Grant, Period
from quotad.v1.admin_pb2 import CreateAccountsRequest, CreateGrantRequest
from quotad.v1.quota_pb2 import BatchRequest, ChargeRequest, CommitRequest, Operation, ReserveRequest
from quotad.v1.quota_pb2_grpc import QuotaServiceStub
from quotad.v1.usage_pb2 import Usage

HOUR_MS = 3_600_000
PAST_HOURS = 30 * 24
TRICKLE_REQUESTS = 10_000
TRICKLE_PAUSE_S = 0.2
OPEN_HOLDS = 3
# By weight.
SPENDERS = {"team/search": 8, "team/support": 5, "team/agents": 3, "research": 3}
MODELS = {"gpt-4o": 5, "gpt-4o-mini": 8, "claude-sonnet-4-5": 3, "gemini-2.5-pro": 2, "example-large": 1}
# With their cost ratios.
CHANNELS = {"direct": "0.75", "wholesale": "0.6"}
FEATURES = ("chat", "summary", "autocomplete")


def seed_past(data: Path, prices: Path) -> None:
    """Writes the journal of a daemon that has been billing for a month. The ledger takes the time as an argument."""
    chance, start_ms = random.Random(0), now_ms() - PAST_HOURS * HOUR_MS
    with contextlib.closing(Store(DataDirectory(data))) as store:
        ledger = start_ledger(store.recover(), Limits(), partial(read_record, store.journal), start_ms)
        actor = Actor(ledger, "demo")
        load_starting_prices(actor, read_prices(prices))
        _open_accounts(actor)
        for hour in range(PAST_HOURS):
            is_weekend = time.gmtime((start_ms + hour * HOUR_MS) // 1000).tm_wday >= 5
            count = chance.randint(0, 3 if is_weekend else 6 + hour // 100)
            for offset_ms in sorted(chance.sample(range(HOUR_MS), count)):
                asked = _request(chance, f"past-{hour}-{offset_ms}")
                charge = ChargeRequest(
                    request_id=asked.request_id, account=asked.account, model=asked.model, tags=asked.tags
                )
                charge.channel = asked.channel
                charge.usage.CopyFrom(_usage(chance, asked.estimate))
                batch = BatchRequest(operations=[Operation(charge=charge)])
                decide(ledger, batch.SerializeToString(), start_ms + hour * HOUR_MS + offset_ms)
        if block := ledger.take_block():
            store.journal.append(block)


def trickle(daemon: ScratchDaemon) -> None:
    """A few requests a second for half an hour or so, or until the daemon stops. Some are refused."""
    header = (("authorization", f"Bearer {daemon.token}"),)
    chance, open_holds = random.Random(1), []
    with grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)]) as channel:
        quota = QuotaServiceStub(channel)
        for request in _live_requests(chance):
            if daemon.process.poll() is not None:
                return
            with contextlib.suppress(grpc.RpcError):
                hold = quota.Reserve(request, metadata=header)
                usage = _usage(chance, request.estimate)
                open_holds.append(CommitRequest(reservation_id=hold.reservation_id, usage=usage))
                if len(open_holds) > OPEN_HOLDS:
                    quota.Commit(open_holds.pop(0), metadata=header)
            time.sleep(chance.uniform(0, 2 * TRICKLE_PAUSE_S))


def _live_requests(chance: random.Random) -> Iterator[ReserveRequest]:
    for number in range(TRICKLE_REQUESTS):
        request = _request(chance, f"live-{number}")
        request.estimate.input_tokens //= 20
        request.estimate.output_tokens //= 20
        if number % 20 == 5:
            request.account = "trial"
        elif number % 70 == 9:
            request.model = "no-such-model"
        yield request


def _open_accounts(actor: Actor) -> None:
    monthly = Period(unit=PERIOD_UNIT_MONTH)
    budget = Budget(limit_quota=400 * QUOTA_PER_DOLLAR, period=monthly)
    specs = [
        AccountSpec(
            name="team",
            label="Product team",
            opening_quota=1000 * QUOTA_PER_DOLLAR,
            rules=AccountRules(budgets={"month": budget}),
        ),
        *(AccountSpec(name=name, parent="team") for name in SPENDERS if name.startswith("team/")),
        AccountSpec(name="research", opening_quota=300 * QUOTA_PER_DOLLAR, rules=AccountRules(group="discount")),
        AccountSpec(name="trial"),
    ]
    accounts.create_accounts(actor, CreateAccountsRequest(accounts=specs))
    grant = Grant(id="plan", quota=200 * QUOTA_PER_DOLLAR, renewal=monthly)
    money.create_grant(actor, CreateGrantRequest(account="team", grant=grant))


def _request(chance: random.Random, request_id: str) -> ReserveRequest:
    account, model = (chance.choices(list(weights), list(weights.values()))[0] for weights in (SPENDERS, MODELS))
    estimate = Usage(input_tokens=chance.randint(500, 40_000), output_tokens=2048)
    tags = {"feature": chance.choice(FEATURES)}
    return ReserveRequest(
        request_id=request_id,
        account=account,
        model=model,
        estimate=estimate,
        tags=tags,
        channel=chance.choice(list(CHANNELS)),
    )


def _usage(chance: random.Random, estimate: Usage) -> Usage:
    cached = chance.choice((0, estimate.input_tokens * 3 // 4))
    output = chance.randint(1, estimate.output_tokens)
    return Usage(input_tokens=estimate.input_tokens - cached, cache_read_tokens=cached, output_tokens=output)
