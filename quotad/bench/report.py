"""An outcome as text or JSON."""

from dataclasses import asdict
from typing import Any

from quotad.bench.load import Load
from quotad.bench.run import Outcome

SHOWN_DIFFERENCES = 10
# Above this share of a core, the generator may be what limits the rate.
BUSY_GENERATOR = 0.9


def as_json(outcome: Outcome, load: Load) -> dict[str, Any]:
    measurement = outcome.measurement
    return {
        "load": asdict(load),
        **asdict(measurement),
        "operations_per_second": round(measurement.operations_per_second),
        "latency_ms": measurement.latency_ms._asdict(),
        "root_account": outcome.root_account,
        "accounts": outcome.accounts,
        "charged_quota": outcome.charged_quota,
        "wrong_accounts": len(outcome.differences),
        "differences": outcome.differences[:SHOWN_DIFFERENCES],
    }


def as_text(outcome: Outcome, load: Load) -> str:
    measurement, latency = outcome.measurement, outcome.measurement.latency_ms
    rows = {
        "Load": _describe(load),
        "Operations": f"{measurement.operations:,} in {measurement.seconds:.2f} s"
        + (", interrupted" if measurement.interrupted else ""),
        "Throughput": f"{measurement.operations_per_second:,.0f} operations a second",
        "Latency": f"p50 {latency.p50:.3f} ms, p99 {latency.p99:.3f} ms, p99.9 {latency.p99_9:.3f} ms, "
        f"max {latency.max:.3f} ms",
        "Refused": measurement.refused and f"{measurement.refused:,} of the operations, for lack of money",
        "Shed": measurement.shed and f"{measurement.shed:,} more were answered UNAVAILABLE",
        "Unsent": measurement.unsent and f"{measurement.unsent:,} cycles: the daemon could not keep up with the rate",
        "Generator": _generator_use(outcome),
        "Balances": _verdict(outcome),
    }
    lines = [f"{label:<12}{text}" for label, text in rows.items() if text]
    return "\n".join([*lines, *(f"{'':<12}{line}" for line in outcome.differences[:SHOWN_DIFFERENCES])])


def _describe(load: Load) -> str:
    calls = f"batches of {load.batch}" if load.batch else "unary"
    verbs = "Charge" if load.charge_only else "Reserve and Commit"
    loop = f"open loop at {load.cycles_per_second:,.10g} cycles a second" if load.cycles_per_second else "closed loop"
    return f"{verbs}, {calls}, {load.connections} x {load.in_flight} in flight, {loop}"


def _generator_use(outcome: Outcome) -> str:
    if not outcome.measurement.operations:
        return ""
    share = outcome.measurement.generator_cpu_seconds / outcome.measurement.seconds
    return f"{share:.0%} of a core" + (", so the daemon may be faster than this" if share > BUSY_GENERATOR else "")


def _verdict(outcome: Outcome) -> str:
    if outcome.differences:
        return f"{len(outcome.differences):,} of {outcome.accounts:,} are WRONG"
    return f"{outcome.accounts:,} checked and exact, with {outcome.charged_quota:,} points charged and nothing held"
