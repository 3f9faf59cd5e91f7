"""`make fuzz`: installs atheris, makes the sanitized build, and runs each fuzzer in turn."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click

from fuzz.targets import NAMES

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build/sanitized"
ATHERIS = BUILD / "atheris"
RUNTIME = ATHERIS / "asan_with_fuzzer.so"
COVERAGE = BUILD / "coverage.so"
SLOWEST_INPUT_S = 60
REPORT_LINES = 60


@click.command()
@click.option("--seconds", type=click.IntRange(1), default=60, help="For each fuzzer.")
@click.option("--replay", type=click.Path(exists=True, resolve_path=True), help="Run one input, and no more.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(seconds: int, replay: str | None, names: tuple[str, ...]) -> None:
    prepare()
    failed = [name for name in names or NAMES if not run(name, seconds, replay)]
    if failed:
        raise click.ClickException(f"findings in: {', '.join(failed)}")


def prepare() -> None:
    if not RUNTIME.exists():
        install = ["install", "--quiet", "--target", str(ATHERIS), "--requirement", "fuzz/requirements.txt"]
        subprocess.run([sys.executable, "-m", "pip", *install], cwd=ROOT, check=True)
    click.echo("Compiling with the sanitizers. The first time takes several minutes.")
    build = [sys.executable, "setup.py", "--quiet", "build"]
    subprocess.run(build, cwd=ROOT, env={**os.environ, "QUOTAD_SANITIZE": "1"}, check=True)
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "fuzz/coverage.c", "-o", COVERAGE], cwd=ROOT, check=True)


def run(name: str, seconds: int, replay: str | None) -> bool:
    work = BUILD / "runs" / name
    (work / "corpus").mkdir(parents=True, exist_ok=True)
    environment = {
        **os.environ,
        "LD_PRELOAD": f"{RUNTIME} {COVERAGE}",
        "PYTHONPATH": os.pathsep.join(map(str, (BUILD / "lib", ATHERIS, ROOT))),
        "PYTHONMALLOC": "malloc",  # So that AddressSanitizer knows where each Python object ends.
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=64",  # Python frees little at exit.
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
    flags = [f"-max_total_time={seconds}", f"-timeout={SLOWEST_INPUT_S}", "-max_len=4096", "-print_funcs=0"]
    command = [sys.executable, "-P", "-m", "fuzz.engine", name, *flags, replay or "corpus"]
    with (work / "log").open("wb") as log:
        status = subprocess.run(command, cwd=work, env=environment, stdout=log, stderr=log).returncode
    text = (work / "log").read_text(errors="replace")
    if status:
        click.echo("\n".join(text.splitlines()[-REPORT_LINES:]))
        click.echo(f"{name}: FAILED. The log and the input are in {work}")
    else:
        done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", text)
        click.echo(f"{name}: clean" + (f", {int(done[1]):,} inputs, {int(done[2]):,} edges" if done else ""))
    return not status


main()
