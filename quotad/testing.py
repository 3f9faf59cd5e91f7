"""pytest fixtures that start a real daemon. Installing quotad registers them: see docs/integrate/python.md."""

import subprocess
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:  # pytest loads this module in every project that has quotad, so the rest waits until it is used.
    from quotad.client import Client


@dataclass(frozen=True)
class QuotadDaemon:
    address: str
    token: str
    data: Path
    client: "Client"

    def create_account(self, quota: int = 0, name: str = "") -> str:
        """An account with its own wallet of `quota` points. Returns its name, which is random unless given."""
        import grpc

        from quotad.store.directory import DataDirectory
        from quotad.v1 import account_pb2, admin_pb2, admin_pb2_grpc

        spec = account_pb2.AccountSpec(name=name or uuid.uuid4().hex, opening_quota=quota)
        with grpc.insecure_channel(DataDirectory(self.data).admin_target) as channel:
            admin_pb2_grpc.AdminServiceStub(channel).CreateAccounts(admin_pb2.CreateAccountsRequest(accounts=[spec]))
        return spec.name

    def run(self, *arguments: str) -> str:
        """Runs a `quotad` command against this daemon, and returns its output."""
        command = [sys.executable, "-P", "-m", "quotad", *arguments, "--data", str(self.data)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            pytest.fail(f"quotad {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout


@pytest.fixture(scope="session")
def quotad_serve_args() -> list[str]:
    """More flags for `quotad serve`. Override it to give your own `--prices`."""
    return []


@pytest.fixture(scope="session")
def quotad_daemon(quotad_serve_args: list[str]) -> Iterator[QuotadDaemon]:
    """A daemon on a free loopback port, with a temporary directory and history off."""
    from quotad.client import Client
    from quotad.daemon.scratch import scratch_daemon

    with (
        scratch_daemon("--history", "off", *map(str, quotad_serve_args)) as daemon,
        Client(daemon.address, token=daemon.token, spool=daemon.data / "spool") as client,
    ):
        yield QuotadDaemon(daemon.address, daemon.token, daemon.data, client)
