"""quotad as a contender: a real `quotad serve`, with its default settings."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import trustme

from benchmarks.job import RATIOS, Ready, price_file
from quotad.bench.cores import on_separate_cores
from quotad.bench.run import Target, Workload, client_tls, rigged
from quotad.cli._admin import admin_service
from quotad.daemon.scratch import scratch_daemon
from quotad.v1.history_pb2 import GetHistoryStatusRequest


@dataclass(frozen=True)
class Quotad:
    tls: bool = False
    listener: str = "native"
    name: str = "quotad"

    @contextmanager
    def start(self, directory: Path, workload: Workload) -> Iterator[Ready]:
        prices, data = directory / "prices.json", directory / "data"
        prices.write_text(price_file())
        tls_flags, tls = _certify(directory) if self.tls else ([], None)
        starting = scratch_daemon("--prices", str(prices), "--listener", self.listener, *tls_flags, data=data)
        with on_separate_cores(starting) as daemon, admin_service(data) as admin:
            admin.GetHistoryStatus(GetHistoryStatusRequest())  # So that no trial includes its start.
            target = Target(admin, daemon.address, daemon.token, tls)
            with rigged(target, replace(workload, models=list(RATIOS))) as rig:
                yield Ready(daemon.process.pid, rig.server, rig.script, rig.check)


def _certify(directory: Path) -> tuple[list[str], ssl.SSLContext]:
    """The daemon's flags for a new certificate, and a client that trusts it."""
    authority, trusted, served = trustme.CA(), directory / "ca.pem", directory / "server.pem"
    trusted.write_bytes(authority.cert_pem.bytes())
    served.write_bytes(authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes())
    return ["--tls-cert", str(served), "--tls-key", str(served)], client_tls(trusted)
