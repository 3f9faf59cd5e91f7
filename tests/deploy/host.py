"""Runs what a file of deploy/ says to run, with its paths beneath a scratch directory and any free ports."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from quotad.cli.serve import serve
from quotad.client import Client, Usage
from quotad.store.directory import DataDirectory
from tests.support.calls import eventually

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PROGRAMS = Path(sys.executable).parent
CREDIT = 2_500_000  # What the manual gives alice.
DEFAULT_PORTS = {"QUOTAD_LISTEN": "127.0.0.1:50051", "QUOTAD_HTTP": "127.0.0.1:8050"}


def checked(program, *arguments):
    """The output of a checker that found nothing wrong. Skips the test where it is absent."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def assignments(text, prefix=""):
    return dict(re.findall(rf"^{prefix}(QUOTAD_\w+)=(.*)$", text, re.MULTILINE))


class Host:
    """A machine or a container. `upstream` is the Host of its authority."""

    def __init__(self, stack, root, variables, upstream=None):
        assert set(variables) <= {flag.envvar for flag in serve.params}  # The daemon would ignore a misspelt one.
        self._stack, self.root, self._upstream = stack, root, upstream
        self.path("/etc/quotad").mkdir(parents=True)
        self.path("/var/lib/quotad").mkdir(parents=True)
        self.variables = {name: self._moved(value) for name, value in (DEFAULT_PORTS | variables).items()}
        self.variables["PATH"] = f"{PROGRAMS}:/usr/bin:/bin"
        self.directory = DataDirectory(Path(self.variables["QUOTAD_DATA"]))

    def path(self, absolute):
        return self.root / absolute.lstrip("/")

    def run(self, command):
        command = [self._moved(word) for word in command]
        return subprocess.run(command, cwd=self.root, env=self.variables, capture_output=True, text=True, timeout=120)

    def start(self, command, awaited="serving on"):
        log = self.root / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen([self._moved(word) for word in command], env=self.variables, stderr=output)
        self._stack.enter_context(self.process)
        self._stack.callback(self.process.kill)

        def serving():
            assert self.process.poll() is None, log.read_text()
            return awaited in log.read_text()

        eventually(serving, 120)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0

    def write_tls(self, issuer):
        """The files of the Secret quotad-tls."""
        server = issuer.issue_cert("127.0.0.1")
        issuer.cert_pem.write_to_path(self.path("/etc/quotad/ca.crt"))
        server.cert_chain_pems[0].write_to_path(self.path("/etc/quotad/tls.crt"))
        server.private_key_pem.write_to_path(self.path("/etc/quotad/tls.key"))

    def follow_manual(self, prefix):
        """Runs the commands of the manual that start with `prefix`, which says how to get here."""
        page = (ROOT / "docs/operate/deploying.md").read_text()
        commands = re.findall(rf"^{re.escape(prefix)} (.*)$", page, re.MULTILINE)
        assert commands
        done = self.run(["sh", "-ec", "\n".join(commands)])
        assert done.returncode == 0, done.stderr

    @property
    def address(self):
        return self.directory.gateway_address().replace("0.0.0.0", "127.0.0.1")

    def bill(self, token_file, tls=None):
        with (
            Client(self.address, token_file=token_file, tls=tls, timeout_s=60) as client,
            client.reserve("alice", "gpt-4o", input_tokens=1000, max_output_tokens=1000) as hold,
        ):
            return hold.commit(Usage(input_tokens=1000)).charged_quota

    def balance(self, token_file, tls=None):
        with Client(self.address, token_file=token_file, tls=tls, timeout_s=60) as client:
            return client.balance("alice").balance_quota

    def _moved(self, text):
        text = text.replace("/opt/quotad/bin", str(PROGRAMS))
        text = re.sub("/etc/quotad|/var/lib/quotad", lambda found: str(self.path(found[0])), text)
        text = re.sub(r"quotad[a-z.]*:50051$", lambda _: self._upstream.address, text)
        return re.sub(r"(?<=\d):(50051|8050)$", ":0", text)
