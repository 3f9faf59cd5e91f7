"""A daemon, adapters, real Envoy and a provider. "unit" costs a point an input token and two an output token."""

import contextlib
import json
from dataclasses import dataclass
from http.client import HTTPConnection

import pytest

from benchmarks.envoy_stack import find_envoy, running_adapter, running_envoy
from quotad.v1 import key_pb2
from tests.support.access import unique
from tests.support.calls import eventually

CHAT = "/v1/chat/completions"
CREDIT = 1_000_000
COST = 140  # Of every answer in tests.support.answers.
HELLO = [{"role": "user", "content": "Hello"}]


def chat(**more):
    return {"model": "unit", "messages": HELLO, "max_tokens": 500, **more}


@dataclass
class Customer:
    daemon: object
    account: str
    key_name: str
    key: str
    credit: int

    def paid(self):
        """Once nothing is held."""
        eventually(lambda: not self.daemon.balance(self.account).held_quota)
        return self.credit - self.daemon.balance(self.account).balance_quota


def customer_of(daemon, credit=CREDIT, **rules):
    account = daemon.create(unique("customer"), credit)
    created = daemon.admin.CreateKey(key_pb2.CreateKeyRequest(account={"parent": account, "rules": rules}))
    return Customer(daemon, account, created.key.name, created.secret, credit)


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.headers.get("x-quotad-reason")


@dataclass
class Gateway:
    adapter: object
    envoy: object

    @contextlib.contextmanager
    def sending(self, key, body=None, path=CHAT, headers=()):
        """Leaving the block hangs up."""
        sent = {
            "content-type": "application/json",
            **({"authorization": f"Bearer {key}"} if key else {}),
            **dict(headers),
        }
        content = json.dumps(body).encode() if type(body) is dict else body
        with contextlib.closing(HTTPConnection("127.0.0.1", self.envoy.port, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, content, sent)
            yield connection

    def call(self, *arguments, **options):
        with self.sending(*arguments, **options) as connection, connection.getresponse() as response:
            return Answer(response.status, dict(response.getheaders()), response.read())


def need_envoy():
    if not find_envoy():
        pytest.skip("envoy is not installed: `make envoy` installs it")


@contextlib.contextmanager
def gateway_to(daemon, provider, state, *flags, edits=()):
    need_envoy()
    with (
        running_adapter(daemon.address, daemon.token, state, "--drain-time", "1s", *flags) as adapter,
        running_envoy(adapter.port, provider.server_port, *edits) as envoy,
    ):
        yield Gateway(adapter, envoy)
        assert "Traceback" not in adapter.log.read_text(), adapter.log.read_text()


def read_until(response, text):
    seen = b""
    while text not in seen:
        line = response.readline()
        assert line, seen
        seen += line
    return seen
