"""Redis or Valkey running ledger.lua."""

import re
import shutil
import socket
import struct
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import redis
from Cython.Build import cythonize
from setuptools import Distribution

from benchmarks.job import RATIOS, Ready, exact_rates
from quotad.bench import BenchError
from quotad.bench.accounts import Balance, differences, in_order_of_use, opening_balances
from quotad.bench.cores import on_separate_cores
from quotad.bench.driver import Connection
from quotad.bench.load import Server
from quotad.bench.rates import GROUP
from quotad.bench.run import Workload
from quotad.bench.script import Script
from quotad.bench.workload import prepare
from quotad.rpc.listeners.address import TcpAddress

HERE = Path(__file__).parent
PROGRAMS = {"Redis": "redis-server", "Valkey": "valkey-server"}
LOOPBACK = "127.0.0.1"
START_SECONDS = 10
# The start of an account in ledger.lua: balance and held.
AMOUNTS = struct.Struct("<dd")

# Everything that takes time and is not the job is off. With one core, I/O threads would only add switches.
# The expiry index is faster as a skip list, even when it is small.
SETTINGS = {
    "save": "",
    "auto-aof-rewrite-percentage": "0",
    "latency-tracking": "no",
    "slowlog-log-slower-than": "-1",
    "io-threads": "1",
    "zset-max-listpack-entries": "0",
}
DURABLE = {"appendonly": "yes", "appendfsync": "always"}


@dataclass(frozen=True)
class RedisPeer:
    product: str
    program: str
    durable: bool

    @property
    def name(self) -> str:
        return self.product if self.durable else f"{self.product}, persistence off"

    def version(self) -> str:
        banner = subprocess.run([self.program, "--version"], capture_output=True, text=True, check=True).stdout
        return f"{self.product} {re.findall(r'v=([0-9.]+)', banner)[0]}"

    @contextmanager
    def start(self, directory: Path, workload: Workload) -> Iterator[Ready]:
        protocol = _compile_client()
        openings = opening_balances("bench-0123456789", workload.accounts)
        script = Script(prepare(workload.traffic, exact_rates()), in_order_of_use(openings))
        with on_separate_cores(self.serve(directory)) as (pid, port, client):
            install_ledger(client, openings)

            def check() -> list[str]:
                return differences(openings, script.spending(), read_balances(client, list(openings)))

            yield Ready(pid, Server(TcpAddress(LOOPBACK, LOOPBACK, port), protocol), script, check)

    @contextmanager
    def serve(self, directory: Path) -> Iterator[tuple[int, int, Any]]:
        """Yields its process id, its port and a client."""
        port, log = _free_port(), directory / "log"
        settings = {"bind": LOOPBACK, "port": port, "logfile": log.name, **SETTINGS}
        command = [self.program]
        for name, value in (settings | DURABLE if self.durable else settings).items():
            command += [f"--{name}", str(value)]
        with subprocess.Popen(command, cwd=directory) as process:
            try:
                deadline = time.monotonic() + START_SECONDS
                while not log.exists() or "Ready to accept connections" not in log.read_text():
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise BenchError(f"{self.program} did not start: {log.read_text() if log.exists() else ''}")
                    time.sleep(0.01)
                with redis.Redis(LOOPBACK, port) as client:
                    yield process.pid, port, client
            finally:
                process.kill()


def installed_peers() -> list[RedisPeer]:
    programs = {product: shutil.which(program) for product, program in PROGRAMS.items()}
    return [
        RedisPeer(product, path, durable) for durable in (True, False) for product, path in programs.items() if path
    ]


def install_ledger(client: Any, openings: Mapping[str, int]) -> None:
    client.function_load((HERE / "ledger.lua").read_text())
    models = {f"m:{name}": struct.pack("<ddd", *ratios) for name, ratios in RATIOS.items()}
    client.hset("prices", mapping={**models, f"g:{GROUP}": struct.pack("<d", 1)})
    client.mset({name: AMOUNTS.pack(opening, 0) + GROUP.encode() + b"\0" for name, opening in openings.items()})


def read_balances(client: Any, names: list[str]) -> dict[str, Balance]:
    stored = zip(names, client.mget(names), strict=True)
    return {name: Balance(*map(int, AMOUNTS.unpack_from(value))) for name, value in stored}


def _compile_client() -> type[Connection]:
    """It is not part of the package, so the package's build leaves it out."""
    with chdir(HERE.parent):
        extensions = cythonize("benchmarks/resp_client.pyx", build_dir="build/cython", language_level=3, quiet=True)  # type: ignore[no-untyped-call]
        options = {"build_ext": {"inplace": True}}
        Distribution({"ext_modules": extensions, "packages": [], "options": options}).run_command("build_ext")
    from benchmarks.resp_client import RespConnection

    return RespConnection


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
