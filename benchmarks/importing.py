"""Times the import of many accounts, and the longest wait that it causes a gateway.

python -m benchmarks.importing [ACCOUNTS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import grpc

from quotad.daemon.scratch import ScratchDaemon, scratch_daemon
from quotad.v1.quota_pb2 import ChargeRequest, FlatAmount
from quotad.v1.quota_pb2_grpc import QuotaServiceStub

PAUSE_BETWEEN_CALLS_S = 0.005


def main(count: int) -> None:
    print(f"{f'{count:,} accounts':34}  {'command':>9}  {'longest wait':>12}  {'CPU':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        for label, write in (("CSV", _own_csv), ("JSON", _own_json), ("new-api users and tokens", _newapi)):
            with scratch_daemon() as daemon:
                subprocess.run(_command(daemon, "create", "traffic"), check=True, capture_output=True)
                for step, shift, flags in (("import", 0, []), ("sync", 1, ["--sync"])):
                    files = map(str, write(Path(scratch), count, shift))
                    cpu_before_s = _cpu_s(daemon)
                    took_s, wait_s = _under_traffic(daemon, _command(daemon, "import", *files, "--yes", *flags))
                    cpu_s = _cpu_s(daemon) - cpu_before_s
                    print(f"{f'{label}, {step}':34}  {took_s:7.2f} s  {wait_s * 1000:9.0f} ms  {cpu_s:6.2f} s")


def _cpu_s(daemon: ScratchDaemon) -> float:
    """Of the daemon, and of every command that has ended. Unlike the other figures, a busy machine hardly moves it."""
    user_ticks, system_ticks = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    ended = os.times()
    daemon_s = (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")
    return daemon_s + ended.children_user + ended.children_system


def _command(daemon: ScratchDaemon, *words: str) -> list[str]:
    return [sys.executable, "-m", "quotad", "account", *words, "--data", str(daemon.data)]


def _under_traffic(daemon: ScratchDaemon, command: list[str]) -> tuple[float, float]:
    token = (("authorization", f"Bearer {daemon.token}"),)
    started, longest_s = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as cli, grpc.insecure_channel(daemon.address) as channel:
        quota = QuotaServiceStub(channel)
        while cli.poll() is None:
            sent = time.perf_counter()
            charge = ChargeRequest(request_id=str(sent), account="traffic", flat=FlatAmount(quota=1, label="fee"))
            quota.Charge(charge, metadata=token)
            longest_s = max(longest_s, time.perf_counter() - sent)
            time.sleep(PAUSE_BETWEEN_CALLS_S)
    if cli.returncode:
        raise SystemExit("the import failed")
    return time.perf_counter() - started, longest_s


def _own_rows(count: int, shift: int) -> Iterator[tuple[str, str, int | str, str]]:
    """Keys come before their users, which is the slower order."""
    users = count // 2
    yield from ((f"key-{n}", f"user-{n % users}", "", "") for n in range(count - users))
    yield from ((f"user-{n}", "", n * 1000 + shift, "discount") for n in range(users))


def _own_csv(folder: Path, count: int, shift: int) -> list[Path]:
    lines = (",".join(map(str, row)) + "\n" for row in _own_rows(count, shift))
    (folder / "accounts.csv").write_text("name,parent,balance,group\n" + "".join(lines))
    return [folder / "accounts.csv"]


def _own_json(folder: Path, count: int, shift: int) -> list[Path]:
    rows = [dict(zip(("name", "parent", "balance", "group"), row, strict=True)) for row in _own_rows(count, shift)]
    (folder / "accounts.json").write_text(json.dumps(rows))
    return [folder / "accounts.json"]


def _newapi(folder: Path, count: int, shift: int) -> list[Path]:
    """Every token has a cap of its own."""
    users = count // 2
    (folder / "users.csv").write_text(
        "id,username,quota,group,status,deleted_at\n"
        + "".join(f"{n},user-{n},{n * 1000 + shift},default,1,\n" for n in range(users))
    )
    (folder / "tokens.csv").write_text(
        "id,user_id,key,remain_quota,unlimited_quota,expired_time,model_limits_enabled,model_limits,group,status\n"
        + "".join(f"{n},{n % users},{n:048},{n + shift},0,-1,0,,,1\n" for n in range(count - users))
    )
    return [folder / "users.csv", folder / "tokens.csv"]


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
