import gc
import time
from collections import Counter

import click

from tests.sidecar.fleet.run import simulate


@click.command()
@click.option("--seeds", default=10_000, help="How many seeds to run.")
@click.option("--first", default=0, help="The first of them.")
@click.option("--seed", type=int, help="Run only this one, and print each event.")
def main(seeds, first, seed):
    """Simulates the fleet, and prints what it reached. It stops at the first seed that fails."""
    if seed is not None:
        simulate(seed, click.echo)
        return
    reached = Counter()
    gc.freeze()
    for each in range(first, first + seeds):
        reached.update(simulate(each))
        gc.collect()  # A run leaves few objects, but they own megabytes.
    for kind, count in sorted(reached.items()):
        click.echo(f"{count:>10,}  {kind}")
    click.echo(f"{seeds:,} seeds passed in {time.process_time():.0f} s of CPU time")


main()
