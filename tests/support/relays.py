"""Builds and runs the Go and Node relays of clients/."""

import contextlib
import fcntl
import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.calls import eventually

CLIENTS = Path(__file__).parents[2] / "clients"
NEEDS = {"go": ("go",), "node": ("node", "npm")}
COMMANDS = {"go": [CLIENTS / "go/bin/relay"], "node": ["node", CLIENTS / "node/src/main.js"]}


@functools.cache
def build(language):
    """Builds the client and returns the relay's command. Skips the test where the toolchain is absent."""
    for program in NEEDS[language]:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    with (CLIENTS / "Makefile").open() as lock:  # Other test workers build in the same place.
        fcntl.flock(lock, fcntl.LOCK_EX)
        run(["make", language], CLIENTS)
    return COMMANDS[language]


def run(command, directory, **variables):
    done = subprocess.run(command, cwd=directory, env=environment(variables), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("QUOTAD_")}
    return inherited | {name: str(value) for name, value in variables.items()}


@dataclass(frozen=True)
class Relay:
    process: subprocess.Popen
    url: str
    log: Path


@contextlib.contextmanager
def running_relay(language, settings, variables):
    with tempfile.TemporaryDirectory() as scratch:
        file, log = Path(scratch, "relay.json"), Path(scratch, "relay.log")
        file.write_text(json.dumps({**settings, "listen": "127.0.0.1:0"}))
        command = [*build(language), file]
        with (
            log.open("w") as output,
            subprocess.Popen(command, env=environment(variables), stdout=output, stderr=output) as process,
        ):

            def listening():
                assert process.poll() is None, log.read_text()
                return re.search(r"listening on (\S+)\n", log.read_text())

            try:
                yield Relay(process, eventually(listening, 120)[1], log)
            finally:
                process.kill()
