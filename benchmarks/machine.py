"""What the figures depend on: the processor, the disk, and a process's use of CPU and memory. Linux only."""

import os
import platform
import re
import statistics
import tempfile
import time
from pathlib import Path

SYNC_SAMPLES = 200


def describe(directory: Path) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    syncs = sync_times_ms(directory)
    return (
        f"{models[0] if models else platform.machine()}, {len(os.sched_getaffinity(0))} cores, {memory_gib:.0f} GiB, "
        f"Linux {platform.release()}. Appending 4 KiB and syncing it took {statistics.median(syncs):.3f} ms "
        f"at the median, and {statistics.quantiles(syncs, n=100)[-1]:.3f} ms at p99."
    )


def sync_times_ms(directory: Path) -> list[float]:
    times = []
    with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
        for _ in range(SYNC_SAMPLES):
            start = time.perf_counter()
            file.write(bytes(4096))
            os.fdatasync(file.fileno())
            times.append((time.perf_counter() - start) * 1000)
    return times


def memory_mb(pid: int, measure: str = "VmRSS") -> float:
    """Of the process alone, in millions of bytes. VmHWM is the most that it has had."""
    return int(re.findall(rf"{measure}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    """User and system time of the process, its threads and its children, running or finished. See proc(5)."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)
