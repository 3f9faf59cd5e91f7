"""Plans, sessions and the search for accounts: `python -m benchmarks.plans rate` and `... million`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import click
import grpc

from benchmarks.machine import memory_mb
from quotad.bench.accounts import TOTAL_FUNDS
from quotad.bench.cores import on_separate_cores
from quotad.bench.load import Load, apply_load
from quotad.bench.run import Rig, Target, Workload, rigged
from quotad.cli._admin import admin_service
from quotad.daemon.scratch import ScratchDaemon, scratch_daemon
from quotad.v1 import admin_pb2
from quotad.v1.account_pb2 import PERIOD_UNIT_MONTH, AccountRules, AccountSpec, Budget, Grant, Period
from quotad.v1.admin_pb2_grpc import AdminServiceStub
from quotad.v1.plan_pb2 import Plan, SetPlanRequest
from quotad.v1.quota_pb2 import BatchRequest, Operation, ReleaseRequest, ReserveRequest, SessionBudget
from quotad.v1.quota_pb2_grpc import QuotaServiceStub
from quotad.v1.usage_pb2 import Usage

PER_CALL = 4000
GRANT = 10**10


@click.group(context_settings={"show_default": True})
def main() -> None:
    pass


@main.command()
@click.option("--rounds", default=4)
@click.option("--seconds", default=3.0)
def rate(rounds: int, seconds: float) -> None:
    """8 x 32 with every account on a plan and every request in a session and a channel, beside the plain rate."""
    with on_separate_cores(scratch_daemon()) as daemon, admin_service(daemon.data) as admin:
        target = Target(admin, daemon.address, daemon.token)
        with rigged(target, Workload()) as plain, rigged(target, Workload()) as full:
            _put_on_plan(admin, full)
            rates = [
                [
                    apply_load(rig.server, rig.script, Load(seconds=seconds)).operations_per_second
                    for rig in (plain, full)
                ]
                for _ in range(rounds)
            ]
            if wrong := plain.check() + full.check():
                raise click.ClickException(wrong[0])
    plain_rate, full_rate = map(max, zip(*rates, strict=True))
    click.echo(f"{full_rate:,.0f}/s, {full_rate / plain_rate:.0%} of the plain {plain_rate:,.0f}/s")


def _plan() -> SetPlanRequest:
    window = Period(from_first_use=True)
    window.every.FromSeconds(5 * 3600)
    rules = AccountRules(budgets={"5h": Budget(limit_quota=TOTAL_FUNDS, period=window)}, requests_per_minute=10**9)
    monthly = Grant(quota=GRANT, renewal=Period(unit=PERIOD_UNIT_MONTH), rollover_quota=GRANT)
    return SetPlanRequest(plan=Plan(name="pro", rules=rules, grant=monthly))


def _put_on_plan(admin: AdminServiceStub, rig: Rig) -> None:
    admin.SetPlan(_plan())
    for name in rig.accounts.openings:
        request = admin_pb2.UpdateAccountRequest(account=name, rules=AccountRules(plan="pro"))
        request.update_mask.paths.append("plan")
        admin.UpdateAccount(request)
        rig.accounts.openings[name] += GRANT
    rig.script.send_sessions_and_channel(b"main")


@main.command()
@click.option("--count", type=click.IntRange(1, 1_500_000), default=1_000_000)
@click.argument("part", type=click.Choice(["sessions", "accounts"]))
def million(count: int, part: str) -> None:
    """The memory of that many sessions, or the time to search that many accounts and to edit their plan."""
    with scratch_daemon() as daemon, admin_service(daemon.data) as admin:
        (_sessions if part == "sessions" else _accounts)(daemon, admin, count)


def _sessions(daemon: ScratchDaemon, admin: AdminServiceStub, count: int) -> None:
    admin.CreateAccounts(admin_pb2.CreateAccountsRequest(accounts=[AccountSpec(name="a", opening_quota=TOTAL_FUNDS)]))
    sizes = []
    for in_sessions in (False, True):  # The first round fills the cache of settlements.
        with grpc.insecure_channel(daemon.address) as channel:
            for start in range(0, count, PER_CALL):
                reserves = BatchRequest()
                for number in range(start, min(start + PER_CALL, count)):
                    session = SessionBudget(id=f"{number:036}", limit_quota=10**6) if in_sessions else None
                    request = ReserveRequest(
                        account="a", model="gpt-4o", estimate=Usage(input_tokens=9), session=session
                    )
                    reserves.operations.add(reserve=request)
                _reserve_and_release(daemon, QuotaServiceStub(channel), reserves)
        sizes.append(memory_mb(daemon.process.pid))
    click.echo(f"{count:,} sessions: {sizes[1] - sizes[0]:.0f} MB")


def _reserve_and_release(daemon: ScratchDaemon, quota: QuotaServiceStub, reserves: BatchRequest) -> None:
    credentials = (("authorization", f"Bearer {daemon.token}"),)
    held = quota.Batch(reserves, metadata=credentials).results
    if not held[-1].HasField("reserve"):
        raise click.ClickException(held[-1].status.message)
    releases = [Operation(release=ReleaseRequest(reservation_id=each.reserve.reservation_id)) for each in held]
    quota.Batch(BatchRequest(operations=releases), metadata=credentials)


def _accounts(daemon: ScratchDaemon, admin: AdminServiceStub, count: int) -> None:
    admin.SetPlan(SetPlanRequest(plan=Plan(name="pro")))
    rules = AccountRules(plan="pro")
    for start in range(0, count, PER_CALL):
        specs = [
            AccountSpec(name=f"customer-{number:016x}", label=f"Company Number {number} GmbH", rules=rules)
            for number in range(start, min(start + PER_CALL, count))
        ]
        admin.CreateAccounts(admin_pb2.CreateAccountsRequest(accounts=specs))
    last = f"NUMBER {count - 1} g"
    with _timed(f"Finding the last of {count:,} accounts by its label"):
        (found,) = admin.FindAccounts(admin_pb2.FindAccountsRequest(text=last)).accounts
    with _timed("Listing the first one's children"):
        admin.FindAccounts(admin_pb2.FindAccountsRequest(under=f"customer-{0:016x}", children_only=True))
    with _timed("Editing their plan"):
        admin.SetPlan(_plan())
    if admin.GetAccount(admin_pb2.GetAccountRequest(account=found.name)).account.balance_quota != GRANT:
        raise click.ClickException("the edit did not reach the account")


@contextmanager
def _timed(what: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    click.echo(f"{what}: {(time.perf_counter() - started) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
