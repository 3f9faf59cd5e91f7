"""quotad as a contender: a real `quotad serve`, with its default settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.job import RATIOS, Ready, price_file
from quotad.bench import BenchError
from quotad.bench.cores import on_separate_cores
from quotad.bench.run import Target, Workload, rigged
from quotad.cli._admin import admin_service
from quotad.daemon.scratch import scratch_daemon


class Quotad:
    name = "quotad"

    @contextmanager
    def start(self, directory: Path, workload: Workload) -> Iterator[Ready]:
        prices, data = directory / "prices.json", directory / "data"
        prices.write_text(price_file())
        starting = scratch_daemon("--prices", str(prices), data=data)
        with on_separate_cores(starting) as daemon, admin_service(data) as admin:
            if daemon.listener != "native":
                raise BenchError(f"quotad started on its {daemon.listener} listener, not the native one")
            target = Target(admin, daemon.address, daemon.token)
            with rigged(target, replace(workload, models=list(RATIOS))) as rig:
                yield Ready(daemon.process.pid, rig.server, rig.script, rig.check)
