"""A client in any language, in a process of its own.

A driver reads one JSON command a line, and runs them concurrently. `do` names the call, `client` and `hold` say whose
it is, and `request` is its message in protobuf's JSON. It answers with the command's `n`, and a `reply` or an `error`:
a refusal's reason, "pending" or "unavailable".
"""

import contextlib
import itertools
import json
import subprocess
import sys
import threading
import uuid
from concurrent.futures import Future
from pathlib import Path

from tests.support.relays import CLIENTS, build, environment

LANGUAGES = ("blocking", "asyncio", "go", "node")


class Failed(Exception):
    """Its text is the driver's error, or "died"."""


class Driver:
    def __init__(self, language, log, **variables):
        if language in ("go", "node"):
            build(language)
        python = [sys.executable, Path(__file__).with_name("driver.py"), language]
        command = {"go": [CLIENTS / "go/bin/driver"], "node": ["node", CLIENTS / "node/test/driver.js"]}
        self.log = log
        with log.open("a") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            self.process = subprocess.Popen(command.get(language, python), env=environment(variables), **pipes)
        self._numbers, self._answers, self._lock = itertools.count(), {}, threading.Lock()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def ask(self, **command):
        answer = Future()
        with self._lock:
            if self._answers is None:
                raise Failed("died")
            self._answers[number := next(self._numbers)] = answer
            with contextlib.suppress(BrokenPipeError, ValueError):
                self.process.stdin.write(json.dumps({"n": number, **command}).encode() + b"\n")
                self.process.stdin.flush()
        outcome = answer.result(120)
        if "error" in outcome:
            raise Failed(outcome["error"])
        return outcome["reply"]

    def kill(self):
        self.process.kill()
        self._reader.join()
        with contextlib.suppress(BrokenPipeError), self.process:
            pass

    def _read(self):
        for line in self.process.stdout:
            if line.endswith(b"\n"):
                outcome = json.loads(line)
                self._answers.pop(outcome["n"]).set_result(outcome)
        with self._lock:
            waiting, self._answers = self._answers, None
        for answer in waiting.values():
            answer.set_result({"error": "died"})


class Gateway:
    def __init__(self, driver, address, token, spool, timeout_ms):
        self.driver, self._name, self._timeout_ms = driver, uuid.uuid4().hex, timeout_ms
        self.is_open = True
        driver.ask(do="open", client=self._name, address=address, token=token, spool=str(spool), timeoutMs=timeout_ms)

    def call(self, verb, hold="", **request):
        return self.driver.ask(do=verb, client=self._name, hold=hold, request=request)

    def close(self):
        self.is_open = False
        self.driver.ask(do="close", client=self._name, timeoutMs=self._timeout_ms)
