import time
from collections import Counter

import click

from tests.simulation.run import SeedFailed, simulate

MAX_FAILURES = 10


@click.command()
@click.option("--seeds", default=10_000, help="How many seeds to run.")
@click.option("--first", default=0, help="The first of them.")
@click.option("--seed", type=int, help="Run only this one, and print each event.")
def main(seeds, first, seed):
    """Runs the simulation, and prints what it reached."""
    if seed is not None:
        simulate(seed, click.echo)
        return
    reached, failures = Counter(), []
    for seed in range(first, first + seeds):
        try:
            reached.update(simulate(seed))
        except SeedFailed as failure:
            click.echo(failure)
            failures.append(seed)
            if len(failures) == MAX_FAILURES:
                break
    if failures:
        raise click.ClickException(f"these seeds failed: {failures}")
    for key, count in sorted(reached.items()):
        click.echo(f"{count:>10,}  {': '.join(key)}")
    click.echo(f"{seeds:,} seeds passed in {time.process_time():.0f} s of CPU time")


main()
