"""Charges and abandoned holds, for longer than they are remembered: `python -m benchmarks.sustained`.

The ledger runs in this process on a simulated clock, so a day takes minutes. The journal is not part of the measure:
only a sample of its blocks is kept, to retry those Charges and commit those holds when their window is nearly over.
"""

import os
import time
from bisect import bisect_left
from collections import deque
from typing import Any, Literal, NamedTuple

import click

from benchmarks.machine import memory_mb
from quotad.admin import accounts, prices
from quotad.admin.actor import Actor
from quotad.admin.starting import start_ledger
from quotad.cli._values import Duration
from quotad.journal.v1.journal_pb2 import Receipt, Record
from quotad.ledger.commands import operations, upkeep
from quotad.ledger.ledger import record_in
from quotad.ledger.limits import MINUTE_MS, Limits
from quotad.ledger.records.block import Block
from quotad.ledger.state.state import State
from quotad.pricing.defaults import default_document
from quotad.v1.account_pb2 import AccountSpec
from quotad.v1.admin_pb2 import CreateAccountsRequest, SetPricesRequest
from quotad.v1.quota_pb2 import BatchRequest, BatchResponse

Kind = Literal["charges", "holds"]

START_MS = 1_800_000_000_000
STEP_MS = 100
WINDOWS = 1.25
SAMPLES = 50
RATES: dict[Kind, int] = {"charges": 20_000, "holds": 5000}
STEP_MARK = b"############"
USAGE = {"input_tokens": 1000, "output_tokens": 4096}


class Outcome(NamedTuple):
    operations: int
    checked: int
    most_counted_bytes: int


class Simulated:
    def __init__(self, limits: Limits, names: list[str]) -> None:
        self.kept: list[Block] = []
        self.ledger = start_ledger(State(), limits, self._read_record, START_MS)
        actor = Actor(self.ledger, "benchmark")
        prices.set_prices(actor, SetPricesRequest(document=default_document()))
        for name in names:
            accounts.create_accounts(
                actor, CreateAccountsRequest(accounts=[AccountSpec(name=name, opening_quota=10**15)])
            )

    def run(self, batch: bytes, now_ms: int, keep: bool = False) -> bytes:
        while upkeep.advance(self.ledger, now_ms, None):
            pass
        self.ledger.take_block()
        response = operations.decide(self.ledger, batch, now_ms)
        if (block := self.ledger.take_block()) and keep:
            self.kept.append(block)
        if b"OVERLOADED" in response:
            raise click.ClickException(f"refused after {(now_ms - START_MS) // 1000} s")
        return response

    def _read_record(self, sequence: int) -> bytes:
        index = bisect_left(self.kept, sequence, key=lambda block: block.last)
        if index < len(self.kept) and self.kept[index].first <= sequence:
            return record_in(self.kept[index].records, sequence - self.kept[index].first)
        # No id is used twice, so a match outside the sample is another Charge with the same hash.
        return Record(receipt=Receipt(request_id="another")).SerializeToString()


def sustain(kind: Kind, rate: int, limits: Limits) -> Outcome:
    """Raises ClickException if anything is refused, or forgotten early."""
    names = [f"tenant-{number}" for number in range(rate * STEP_MS // 1000)]
    simulated, template = Simulated(limits, names), _batch_for(kind, names)
    window_ms = limits.charge_id_ms if kind == "charges" else limits.default_ttl_ms + limits.late_commit_ms
    steps, checked, most_bytes = int(WINDOWS * window_ms / STEP_MS), 0, 0
    samples: deque[tuple[int, bytes, bytes]] = deque()
    for step in range(steps):
        now_ms, batch = START_MS + step * STEP_MS, template.replace(STEP_MARK, b"%012x" % step)
        is_sample = step % max(1, steps // SAMPLES) == 0
        response = simulated.run(batch, now_ms, is_sample)
        if is_sample:
            samples.append((now_ms + window_ms - STEP_MS, batch, response))
        if samples[0][0] <= now_ms:
            checked += _check(kind, simulated, *samples.popleft())
        most_bytes = max(most_bytes, simulated.ledger.state.memory.total)
    return Outcome(steps * len(names), checked, most_bytes)


def _batch_for(kind: Kind, names: list[str]) -> bytes:
    """Its ids are as long as UUIDs."""
    verb, field = ("charge", "usage") if kind == "charges" else ("reserve", "estimate")
    ids = (f"{number:024}{STEP_MARK.decode()}" for number in range(len(names)))
    requests = [
        {"request_id": id, "account": name, "model": "gpt-4o", field: USAGE}
        for id, name in zip(ids, names, strict=True)
    ]
    operations: Any = [{verb: request} for request in requests]
    return BatchRequest(operations=operations).SerializeToString()


def _check(kind: Kind, simulated: Simulated, now_ms: int, batch: bytes, response: bytes) -> int:
    first = BatchResponse.FromString(response).results
    if kind == "charges":
        right = first[0].HasField("charge") and simulated.run(batch, now_ms) == response
    else:
        commits: Any = [{"commit": {"reservation_id": each.reserve.reservation_id, "usage": USAGE}} for each in first]
        late = BatchResponse.FromString(simulated.run(BatchRequest(operations=commits).SerializeToString(), now_ms))
        right = all(each.commit.marks == ["late"] for each in late.results)
    if not right:
        raise click.ClickException(f"some {kind} were forgotten within their window")
    return len(first)


@click.command(context_settings={"show_default": True})
@click.argument("kind", type=click.Choice(list(RATES)))
@click.option("--late-commit", "late_commit_ms", type=Duration(), default="24h", help="A day takes about 20 minutes.")
def sustained(kind: Kind, late_commit_ms: int) -> None:
    """20,000 Charges a second, or 5,000 holds that are never settled, under the default limits."""
    started = time.process_time()
    outcome = sustain(kind, RATES[kind], Limits(late_commit_ms=late_commit_ms, clock_jump_ms=MINUTE_MS))
    click.echo(
        f"{outcome.operations:,} {kind} at {RATES[kind]:,} a second, none refused, and {outcome.checked:,} checked at "
        f"the end of their window. At most {memory_mb(os.getpid(), 'VmHWM'):,.0f} MB, of which the ledger counted "
        f"{outcome.most_counted_bytes / 1e6:,.0f}. {time.process_time() - started:.0f} s of CPU."
    )


if __name__ == "__main__":
    sustained()
