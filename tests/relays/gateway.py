"""A relay between the `openai` client and a loopback provider, with the daemon that it bills through."""

import json
import uuid
from dataclasses import dataclass

import pytest
import trustme

from quotad.client import Client, Tls
from tests.support.calls import eventually
from tests.support.daemon import running
from tests.support.relays import running_relay

openai = pytest.importorskip("openai", reason="openai is not installed: make providers")

# "unit" costs 1 point an input token, a quarter of that from the cache, and 2 an output token.
RATIOS = {"unit": 1, "flaky": 1, "tenfold": 10, "free": 0}
PRICES = {"ModelRatio": RATIOS, "CompletionRatio": dict.fromkeys(RATIOS, 2), "CacheRatio": dict.fromkeys(RATIOS, 0.25)}
FALLBACKS = {"flaky": ["tenfold"], "free": ["tenfold"]}
PROVIDER_KEY = "sk-provider"
PLAIN_COST = 100 + 20 * 2
PROMPT_TOKENS = 9  # 32 bytes and the role, at 4 bytes a token.


class Authority:
    """A daemon that can be killed and started again. With `tls`, it also wants a client certificate."""

    def __init__(self, stack, directory, *flags, tls=False):
        self.stack, self.directory = stack, directory
        (directory / "prices.json").write_text(json.dumps(PRICES))
        self.flags = ["--prices", directory / "prices.json"]
        self.tls, self.tls_variables = None, {}
        if tls:
            self._issue_certificates()
        self.start(*flags)

    def start(self, *flags):
        self.daemon = self.stack.enter_context(running(*self.flags, *flags, data=self.directory / "data"))
        self.client = self.stack.enter_context(Client(self.daemon.address, token=self.daemon.token, tls=self.tls))

    def variables(self):
        token_file = self.daemon.data / "gateway.token"
        return {"QUOTAD_ADDRESS": self.daemon.address, "QUOTAD_TOKEN_FILE": token_file, **self.tls_variables}

    def _issue_certificates(self):
        issuer = trustme.CA()
        ca, server, client = (self.directory / f"{name}.pem" for name in ("ca", "server", "client"))
        issuer.cert_pem.write_to_path(ca)
        issuer.issue_cert("127.0.0.1", "quotad.example").private_key_and_cert_chain_pem.write_to_path(server)
        issuer.issue_cert("relay.example").private_key_and_cert_chain_pem.write_to_path(client)
        self.flags += ["--tls-cert", server, "--tls-key", server, "--tls-client-ca", ca]
        self.tls = Tls(ca, client, client)
        self.tls_variables = {"QUOTAD_CLIENT_CA": ca, "QUOTAD_CLIENT_CERT": client, "QUOTAD_CLIENT_KEY": client}


class Gateway:
    def __init__(self, stack, language, authority, upstream, variables=None, **settings):
        self.authority = authority
        self._unused = [uuid.uuid4().hex for _ in range(200)]
        keys = {f"sk-{account}": account for account in [*self._unused, "nobody"]}
        settings = {"upstream": upstream.url, "keys": keys, "fallbacks": FALLBACKS, **settings}
        variables = {**authority.variables(), "PROVIDER_API_KEY": PROVIDER_KEY, **(variables or {})}
        self.relay = stack.enter_context(running_relay(language, settings, variables))
        self.openai = stack.enter_context(openai.OpenAI(base_url=self.relay.url, api_key="-", max_retries=0))

    def caller(self, quota=1_000_000, **rules):
        account = self.authority.daemon.create(self._unused.pop(), quota, **rules)
        return Caller(self.openai.with_options(api_key=f"sk-{account}"), self.authority, account, quota)


@dataclass
class Caller:
    openai: object
    authority: Authority
    account: str
    opening_quota: int

    def chat(self, prompt, model="unit", **options):
        messages = [{"role": "user", "content": prompt}]
        return self.openai.chat.completions.create(model=model, messages=messages, **options)

    def balance(self):
        return self.authority.client.balance(self.account)

    def spent(self):
        """Once no hold is open."""
        eventually(lambda: self.balance().held_quota == 0)
        return self.opening_quota - self.balance().balance_quota


def text_of(answer):
    if isinstance(answer, openai.Stream):
        return "".join(choice.delta.content or "" for chunk in answer for choice in chunk.choices)
    return answer.choices[0].message.content
