"""quotad beside its peers, in one run: `python -m benchmarks.compare`. docs/reference/speed.md has the method."""

import os
import platform
import sqlite3
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks import machine
from benchmarks.chart import draw_latency_chart
from benchmarks.job import Contender
from benchmarks.quotad_daemon import Quotad
from benchmarks.redis_peer import PROGRAMS, RedisPeer, installed_peers
from benchmarks.tables import goals_table, trials_table
from benchmarks.trials import PEAK, SCENARIOS, run_rounds
from quotad.bench import BenchError

QUICK_SCENARIOS = (PEAK, "hot", "50x1", "one-caller", "batch", "half-load")

announce = partial(click.echo, err=True)


@click.command(context_settings={"show_default": True})
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--rounds", type=click.IntRange(1, 100), default=3, help="Trials of each server in each scenario.")
@click.option("--seconds", type=click.FloatRange(0.1, 600), default=5, help="The length of a trial.")
@click.option(
    "--quick", is_flag=True, help="One round of one second, and only the scenarios with a goal against a peer."
)
@click.option("--no-peers", is_flag=True, help="Run quotad alone.")
@click.option(
    "--directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/benchmarks",
    help="Where every server keeps its data, and where the results go. Its disk is part of what is measured.",
)
def compare(
    scenarios: tuple[str, ...], rounds: int, seconds: float, quick: bool, no_peers: bool, directory: Path
) -> None:
    """Run the named scenarios, or all. 8x32 always runs, because the others are measured against it."""
    if len(os.sched_getaffinity(0)) < 2:
        raise click.ClickException("the benchmark needs two cores: one for the server and one for the load")
    if quick:
        scenarios, rounds, seconds = scenarios or QUICK_SCENARIOS, 1, 1
    peers = [] if no_peers else installed_peers()
    for product, program in PROGRAMS.items():
        if not no_peers and all(peer.product != product for peer in peers):
            announce(f"{program} is not on PATH, so {product} is left out")
    directory.mkdir(parents=True, exist_ok=True)
    method = _method(peers, rounds, seconds, directory)
    entrants = {name: _entrants(name, peers) for name in SCENARIOS if name in (PEAK, *(scenarios or SCENARIOS))}
    try:
        results = run_rounds(entrants, rounds, seconds, directory.resolve(), announce)
    except BenchError as error:
        raise click.ClickException(str(error)) from error
    goals = goals_table(results, [peer.name for peer in peers if peer.durable])
    report = f"{goals}\n\n{trials_table(results)}\n\n{method}\n"
    (directory / "results.md").write_text(report, "utf-8")
    click.echo(report, nl=False)
    draw_latency_chart(results, directory / "latency.svg")


def _entrants(name: str, peers: Sequence[RedisPeer]) -> Sequence[Contender]:
    wanted = SCENARIOS[name].peers
    rivals = [peer for peer in peers if wanted == "all" or (wanted == "durable" and peer.durable)]
    return [Quotad(SCENARIOS[name].tls, SCENARIOS[name].listener), *rivals]


def _method(peers: Sequence[RedisPeer], rounds: int, seconds: float, directory: Path) -> str:
    ours = f"quotad {version('quotad')} (Python {platform.python_version()}, SQLite {sqlite3.sqlite_version})"
    versions = ", ".join([ours, *(peer.version() for peer in peers if peer.durable)])
    return (
        f"Each figure is the best of {rounds} x {seconds:g} s, with the server on one core and the load on another. "
        f"Every balance was checked after each trial.\n{versions}.\n{machine.describe(directory)}"
    )


if __name__ == "__main__":
    compare()
