"""What a call costs before any billing, measured by another's load generator: `python -m benchmarks.baselines`.

h2load sends one fixed request, 8 x 32, to an empty grpcio handler, to quotad as an empty Batch, and as a Reserve.
"""

import multiprocessing
import re
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import grpc
from google.protobuf.message import Message

from benchmarks.machine import cpu_seconds
from quotad.bench.cores import on_separate_cores
from quotad.cli._admin import admin_service
from quotad.daemon.scratch import scratch_daemon
from quotad.v1.account_pb2 import AccountSpec
from quotad.v1.admin_pb2 import CreateAccountsRequest, GetAccountRequest
from quotad.v1.quota_pb2 import BatchRequest, ReserveRequest
from quotad.v1.usage_pb2 import Usage

SERVICE = "quotad.v1.QuotaService"
CALLS = 1_000_000
GRPCIO_CALLS = 30_000
RESERVE = ReserveRequest(account="load", model="gpt-4o", estimate=Usage(input_tokens=1000, output_tokens=4096))
RESERVE_QUOTA = 21_730


def main() -> None:
    print("| Server | Calls/s | Server µs/call |\n|---|--:|--:|")
    with on_separate_cores(_empty_grpcio_server()) as (pid, address):
        _measure("grpcio, empty handler", pid, f"{address}/{SERVICE}/Batch", "", BatchRequest(), GRPCIO_CALLS)
    with on_separate_cores(scratch_daemon()) as daemon, admin_service(daemon.data) as admin:
        pid, service = daemon.process.pid, f"{daemon.address}/{SERVICE}"
        _measure("quotad, empty Batch", pid, f"{service}/Batch", daemon.token, BatchRequest(), CALLS)
        admin.CreateAccounts(CreateAccountsRequest(accounts=[AccountSpec(name="load", opening_quota=10**15)]))
        _measure("quotad, durable Reserve", pid, f"{service}/Reserve", daemon.token, RESERVE, CALLS)
        # h2load counts a gRPC refusal as a success.
        held = admin.GetAccount(GetAccountRequest(account="load")).account.held_quota
        if held != CALLS * RESERVE_QUOTA:
            raise SystemExit(f"{held} is held, and should be {CALLS * RESERVE_QUOTA}")


def _measure(title: str, pid: int, location: str, token: str, request: Message, calls: int) -> None:
    encoded = request.SerializeToString()
    headers = ("content-type: application/grpc", "te: trailers", f"authorization: Bearer {token}")
    with tempfile.TemporaryDirectory() as scratch:
        body = Path(scratch, "body")
        body.write_bytes(b"\0" + len(encoded).to_bytes(4, "big") + encoded)
        command = ["h2load", f"-n{calls}", "-c8", "-m32", f"--data={body}", *(f"--header={each}" for each in headers)]
        cpu_before = cpu_seconds(pid)
        report = subprocess.run([*command, f"http://{location}"], capture_output=True, text=True, check=True).stdout
    if f" {calls} succeeded" not in report:
        raise SystemExit(report)
    rate = float(re.findall(r"([\d.]+) req/s", report)[0])
    print(f"| {title} | {rate:,.0f} | {(cpu_seconds(pid) - cpu_before) / calls * 1e6:.2f} |")


@contextmanager
def _empty_grpcio_server() -> Iterator[tuple[int, str]]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve_nothing, args=(theirs,))
    process.start()
    try:
        assert process.pid
        yield process.pid, ours.recv()
    finally:
        process.kill()
        process.join()


def _serve_nothing(parent: "Connection[str, str]") -> None:
    server = grpc.server(ThreadPoolExecutor(1))
    server.add_registered_method_handlers(SERVICE, {"Batch": grpc.unary_unary_rpc_method_handler(lambda *_: b"")})
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    parent.send(f"127.0.0.1:{port}")
    server.wait_for_termination()


if __name__ == "__main__":
    main()
