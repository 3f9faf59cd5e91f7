"""Does the main job in an environment that has quotad and its required packages alone."""

import importlib.util
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from quotad.client import Client, Usage
from quotad.daemon.scratch import scratch_daemon
from quotad.store.directory import DataDirectory

OPTIONAL = ("anthropic", "Cython", "grpc_tools", "litellm", "openai", "psycopg", "pytest")


def quotad(*arguments: object, check: bool = True) -> str:
    command = [sys.executable, "-P", "-m", "quotad", *map(str, arguments)]
    return subprocess.run(command, check=check, stdout=subprocess.PIPE, text=True).stdout


def fetch(url: str, token: str, body: bytes | None = None) -> str:
    request = urllib.request.Request(
        url, body, {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return str(response.read().decode())


assert not [name for name in OPTIONAL if importlib.util.find_spec(name)]
assert "serve" in quotad("--help")  # This imports every command.

with (
    scratch_daemon("--history", "eager", "--http", "127.0.0.1:0") as daemon,
    Client(daemon.address, token=daemon.token) as quota,
):
    assert "/carried/libnghttp2" in Path(f"/proc/{daemon.process.pid}/maps").read_text()
    quotad("account", "create", "alice", "--credit", "5usd", "--data", daemon.data)
    with quota.reserve("alice", "gpt-4o", input_tokens=1000, max_output_tokens=4096) as reservation:
        reservation.commit(Usage(input_tokens=1000, output_tokens=200))
    assert quota.balance("alice").balance_quota == 2_500_000 - 2250
    viewer = quotad("token", "create", "viewer", "--role", "viewer", "--data", daemon.data).strip()
    url = DataDirectory(daemon.data).http_url()
    assert "2497750" in fetch(f"{url}/quotad.v1.QuotaService/GetBalance", viewer, b'{"account": "alice"}')
    assert "quotad_ready 1" in fetch(f"{url}/metrics", viewer)
    assert "ReserveRequest" in fetch(f"{url}/openapi.json", viewer)
    deadline = time.monotonic() + 120
    while "2,250" not in quotad("usage", "--data", daemon.data, check=False):  # History may still be starting.
        assert time.monotonic() < deadline, daemon.log.read_text()
    quotad("audit", "--data", daemon.data)

print("The base install bills and reports with no extras.")
