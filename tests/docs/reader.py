"""Follows a page as its reader would: in one directory, with one Python session and one daemon at a time."""

import contextlib
import io
import re
import shlex
import socket
import subprocess
from pathlib import Path

from quotad.client import Client
from tests.docs.blocks import ROOT, blocks_in, commands_in
from tests.support.calls import eventually

SHELL_SETUP = f'set -eo pipefail; pip() {{ :; }}; make() {{ command make --dry-run -C {shlex.quote(str(ROOT))} "$@"; }}'
ADDRESS = re.compile(r"[\w.]+:(5005\d|8050)\b")
READS_HISTORY = re.compile(r"quotad (log|usage|statement|reprice)\b")
# Ids, dates and times differ in every run, and so does the width of a column that holds them.
VARYING = re.compile(r"\b\d+-[0-9a-f]{16}[-0-9a-f]*|\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")


class Reader:
    def __init__(self, stack, monkeypatch):
        self.names = {}  # Of the Python session.
        self._daemon = None
        self._followers = []
        self._stack = stack
        with contextlib.ExitStack() as probes:
            free = [probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
        self._ports = dict(zip(("50051", "50052", "8050"), free, strict=True))
        for variable in ("QUOTAD_LISTEN", "QUOTAD_ADDRESS"):
            monkeypatch.setenv(variable, self._localised("127.0.0.1:50051"))
        monkeypatch.setenv("QUOTAD_HTTP", "127.0.0.1:0")
        monkeypatch.setenv("QUOTAD_CYCLES", "200")  # Ends `quotad bench` early.
        self._monkeypatch = monkeypatch
        stack.callback(self._stop)

    def follow(self, page, setup=()):
        # With its normal low priority, history could lag for as long as the machine is busy.
        self._monkeypatch.setenv("QUOTAD_HISTORY", "eager" if READS_HISTORY.search(_commands_of(page)) else "off")
        for step in setup:
            self.shell(step) if isinstance(step, str) else step(self)
        for block in blocks_in(page):
            try:
                self._follow_block(block)
            except Exception as error:
                error.add_note(f"in the block at line {block.line} of the page")
                raise

    def _follow_block(self, block):
        if block.file:
            Path(block.file).write_text(block.text)
        elif block.runs and block.language == "python":
            for line in self.python(block.text).splitlines():
                assert re.search(rf"# .*\b{re.escape(line)}\b", block.text), f"it printed {line!r}"
        elif block.runs:
            for command, shown in commands_in(block):
                printed = self.shell(command)
                assert not shown.strip() or _steady(printed) == _steady(shown), f"{command} printed:\n{printed}"

    def python(self, code):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(self._localised(code), self.names)
        for value in self.names.values():
            if isinstance(value, Client):
                self._stack.callback(value.close)
        return printed.getvalue()

    def shell(self, command):
        command = self._localised(command)
        if command.startswith("quotad serve"):
            return self._serve(command)
        if "--follow" in command:
            self._followers.append(self._start(command, subprocess.DEVNULL))
            return ""
        if READS_HISTORY.match(command):
            eventually(_history_has_caught_up, 120)
        script = f"{SHELL_SETUP}\n{command}"
        done = subprocess.run(["bash", "-c", script], input="y\n", capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
        return done.stdout

    def _serve(self, command):
        self._stop()
        log = Path("serve.log")
        with log.open("w") as output:
            self._daemon = self._start(command, output)
        eventually(lambda: "serving on" in log.read_text() or self._daemon.poll() is not None, 120)
        assert self._daemon.poll() is None, f"{command} failed:\n{log.read_text()}"
        return ""

    def _start(self, command, output):
        words = [word for word in shlex.split(command, comments=True) if word != "&"]
        return subprocess.Popen(words, stdout=output, stderr=output)

    def _stop(self):
        if self._daemon:
            self._daemon.terminate()
            self._daemon.wait(60)
        # A follower ends with 1 when the daemon does, and with 2 if its flags are wrong.
        followers, self._followers = self._followers, []
        assert [process.args for process in followers if process.wait(60) != 1] == []

    def _localised(self, text):
        """Every host becomes loopback, and the usual ports and data directory become this test's own."""
        text = text.replace("/var/lib/quotad", "quotad-data")
        text = text.replace("--expires 2030-", "--expires 2130-")  # It must stay in the future.
        return ADDRESS.sub(lambda found: f"127.0.0.1:{self._ports[found[1]]}", text)


def _commands_of(page):
    return "".join(block.text for block in blocks_in(page))


def _history_has_caught_up():
    status = subprocess.run(["quotad", "history", "status", "--json"], capture_output=True, text=True)
    return status.returncode == 0 and '"lag_records": 0' in status.stdout


def _steady(output):
    return VARYING.sub("…", output).split()
