"""A tenant's longest wait while another sends the worst that it may: `python -m benchmarks.neighbour`."""

import itertools
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.synchronize import Event
from typing import Any, NamedTuple

import click
import grpc
from google.protobuf.field_mask_pb2 import FieldMask

from quotad.admin.accounts import MAX_CREATED_BY_A_TENANT
from quotad.admin.checks import MAX_RULES_BYTES
from quotad.bench.cores import on_separate_cores
from quotad.cli._admin import admin_service
from quotad.daemon.scratch import scratch_daemon
from quotad.v1 import admin_pb2, quota_pb2
from quotad.v1.account_pb2 import AccountSpec
from quotad.v1.quota_pb2_grpc import QuotaServiceStub
from quotad.v1.token_pb2 import ROLE_ACCOUNTS, ROLE_GATEWAY, Token

GOAL_MS = 50
MODEL = "gpt-4o"
USAGE: Any = {"input_tokens": 1000, "output_tokens": 200}
DEEP = "hostile/7"
BATCH = "/quotad.v1.QuotaService/Batch"
ADMIN = "/quotad.v1.AdminService/"
ID_MARK = "########"


class Attack(NamedTuple):
    method: str
    request: Callable[[], Any]
    in_flight: int = 4


def _batch(verb: str, count: int, **fields: Any) -> quota_pb2.BatchRequest:
    fields = {"account": "hostile", "model": MODEL} | fields
    requests: Any = ({verb: {"request_id": f"{ID_MARK}{number}", **fields}} for number in range(count))
    return quota_pb2.BatchRequest(operations=requests)


def _most_patterns() -> dict[str, Any]:
    models = [f"*{number:x}*z*" for number in range(1000)]
    budgets = {str(number): {"limit_quota": 10**12, "models": models} for number in range(16)}
    assert len(budgets) * len(models) * 10 < MAX_RULES_BYTES
    return {"budgets": budgets}


def _fitted() -> quota_pb2.BatchRequest:
    estimate = {"output_tokens": 2**50, "other_models": [{"model": MODEL, "usage": {"input_tokens": 10**9}}] * 16}
    return _batch("reserve", 2000, account="hostile/poor", estimate=estimate, fit_output=True)


def _new_budget() -> admin_pb2.UpdateAccountRequest:
    rules: Any = {"budgets": {"new": {"limit_quota": 10**12, "models": [f"{ID_MARK}*"]}}}
    return admin_pb2.UpdateAccountRequest(account="hostile/poor", rules=rules, update_mask=FieldMask(paths=["budgets"]))


def _new_accounts() -> admin_pb2.CreateAccountsRequest:
    specs = (AccountSpec(name=f"hostile/{ID_MARK}{n}", parent="hostile") for n in range(MAX_CREATED_BY_A_TENANT))
    return admin_pb2.CreateAccountsRequest(accounts=specs)


ATTACKS = {
    "nothing": None,
    "fit_output with 16 other models": Attack(BATCH, _fitted),
    "tool calls": Attack(BATCH, lambda: _batch("reserve", 8192, estimate=USAGE | {"tool_calls": {"web_search": 1}})),
    "holds of 1 ms": Attack(BATCH, lambda: _batch("reserve", 8192, estimate=USAGE, ttl={"nanos": 10**6})),
    "holds with the most tags": Attack(
        BATCH, lambda: _batch("reserve", 200, estimate=USAGE, tags={f"{n:256}": "x" * 256 for n in range(32)})
    ),
    "free Charges": Attack(BATCH, lambda: _batch("charge", 8192, usage={})),
    "Reserves under the most patterns": Attack(BATCH, lambda: _batch("reserve", 1000, account=DEEP, estimate=USAGE)),
    "GetAccount under them": Attack(ADMIN + "GetAccount", lambda: admin_pb2.GetAccountRequest(account=DEEP)),
    "ListAccounts with them": Attack(ADMIN + "ListAccounts", lambda: admin_pb2.ListAccountsRequest(page_size=1000)),
    "new budgets": Attack(ADMIN + "UpdateAccount", _new_budget),
    "new accounts": Attack(ADMIN + "CreateAccounts", _new_accounts),
}


def _attack(name: str, address: str, secret: str, started: Event, stop: Event) -> None:
    attack = ATTACKS[name]
    assert attack is not None
    template, metadata = attack.request().SerializeToString(), (("authorization", f"Bearer {secret}"),)
    with grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)]) as channel:
        call: Any = channel.unary_unary(attack.method)
        requests = (template.replace(ID_MARK.encode(), b"%08x" % (time.time_ns() % 2**32)) for _ in itertools.count())
        waiting = [call.future(next(requests), metadata=metadata) for _ in range(attack.in_flight)]
        started.set()
        while waiting:
            error = waiting.pop(0).exception()
            if error and error.code() != grpc.StatusCode.UNAVAILABLE:
                raise error
            if not stop.is_set():
                waiting.append(call.future(next(requests), metadata=metadata))


def _waits_ms(quota: QuotaServiceStub, token: str, seconds: float) -> Iterator[float]:
    """Every call must succeed."""
    metadata, until = (("authorization", f"Bearer {token}"),), time.monotonic() + seconds

    def timed(call: Any, request: Any) -> tuple[Any, float]:
        sent = time.perf_counter()
        return call(request, metadata=metadata), (time.perf_counter() - sent) * 1000

    while time.monotonic() < until:
        hold, reserving = timed(quota.Reserve, quota_pb2.ReserveRequest(account="modest", model=MODEL, estimate=USAGE))
        id = hold.reservation_id
        _, committing = timed(quota.Commit, quota_pb2.CommitRequest(reservation_id=id, usage=USAGE))
        charge = quota_pb2.ChargeRequest(request_id=id, account="modest", model=MODEL, usage=USAGE)
        yield from (reserving, committing, timed(quota.Charge, charge)[1])
        time.sleep(0.002)


def _prepare(admin: Any) -> dict[int, str]:
    """Returns the hostile tenant's secrets, by role."""
    specs: list[dict[str, Any]] = [{"name": name, "opening_quota": 10**15} for name in ("modest", "hostile")]
    specs.append({"name": "hostile/poor", "parent": "hostile", "wallet": True, "opening_quota": 500_000})
    for depth in range(1, 8):
        parent = f"hostile/{depth - 1}" if depth > 1 else "hostile"
        specs.append({"name": f"hostile/{depth}", "parent": parent, "rules": _most_patterns()})
    specs += [{"name": f"hostile/deep{n}", "parent": "hostile/6", "rules": _most_patterns()} for n in range(100)]
    for spec in specs:
        admin.CreateAccounts(admin_pb2.CreateAccountsRequest(accounts=[AccountSpec(**spec)]))
    return {
        role: admin.CreateToken(
            admin_pb2.CreateTokenRequest(token=Token(name=f"hostile-{role}", role=role, account="hostile"))
        ).secret
        for role in (ROLE_GATEWAY, ROLE_ACCOUNTS)
    }


@click.command(context_settings={"show_default": True})
@click.option("--seconds", type=click.FloatRange(0.1, 60), default=2, help="The length of each attack.")
def neighbour(seconds: float) -> None:
    """The attacks follow each other on one daemon, so each meets what the earlier ones left."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch:
        admin_address = f"unix:{scratch}/admin"
        with (
            on_separate_cores(scratch_daemon("--admin-listen", admin_address)) as daemon,
            grpc.insecure_channel(daemon.address) as channel,
        ):
            with admin_service(daemon.data) as admin:
                secrets = _prepare(admin)
            click.echo(f"| Another tenant sends | Calls | Longest wait (goal: {GOAL_MS} ms) |\n|---|--:|--:|")
            for name, attack in ATTACKS.items():
                started, stop, attacker = context.Event(), context.Event(), None
                if attack:
                    on_admin = attack.method.startswith(ADMIN)
                    target = (
                        (admin_address, secrets[ROLE_ACCOUNTS]) if on_admin else (daemon.address, secrets[ROLE_GATEWAY])
                    )
                    attacker = context.Process(target=_attack, args=(name, *target, started, stop), daemon=True)
                    attacker.start()
                    started.wait(30)
                waits = list(_waits_ms(QuotaServiceStub(channel), daemon.token, seconds))
                stop.set()
                if attacker:
                    attacker.join()
                    if attacker.exitcode:
                        raise click.ClickException(f"the attack with {name} was not served")
                click.echo(f"| {name} | {len(waits):,} | {max(waits):.0f} ms |")


if __name__ == "__main__":
    neighbour()
