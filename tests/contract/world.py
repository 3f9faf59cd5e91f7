"""One gateway with its account and spool, and a proxy between it and the daemon."""

import json
import uuid

from click.testing import CliRunner

from quotad.cli.resend import resend
from quotad.v1.admin_pb2 import CreateTokenRequest
from tests.client.relay import relay_to
from tests.contract.gateways import Failed, Gateway
from tests.support.calls import charge, commit, eventually, reserve

PRICES = {
    "ModelRatio": {"unit": 1, "tenfold": 10},
    "CompletionRatio": {"unit": 2, "tenfold": 2},
    "GroupRatio": {"default": 1, "half": 0.5},
}
OPENING = 10**6
USED = {"usage": {"inputTokens": 100}}
TIMEOUT_MS = 1000


class World:
    def __init__(self, stack, language, drivers, daemon, spool):
        self.language, self.daemon, self.spool = language, daemon, spool
        self._stack, self._drivers = stack, drivers
        self.account = daemon.create(uuid.uuid4().hex, OPENING)
        self.proxy = stack.enter_context(relay_to(daemon))
        self._log_start = len(drivers(language).log.read_text())
        self.gateway = self.open()

    def open(self, language=None, address=None, token=None, spool=None):
        """It has made a call, since the Python SDK starts nothing before that."""
        driver = self._drivers(language or self.language)
        address, token = address or self.proxy.address, token or self.daemon.token
        gateway = Gateway(driver, address, token, spool or self.spool, TIMEOUT_MS)
        self._stack.callback(lambda: gateway.is_open and attempt(gateway.close))
        eventually(lambda: attempt(gateway.call, "quote", model="unit", **USED) != "unavailable")
        return gateway

    def reserve(self, **terms):
        terms = {"account": self.account, "model": "unit", "estimate": {"inputTokens": 300}, **terms}
        self.hold = self.gateway.call("reserve", **terms)["reservationId"]

    def extend(self, **terms):
        return attempt(self.gateway.call, "extend", self.hold, **terms)

    def commit(self, used=USED, **terms):
        """The points charged, or the error."""
        return _charged(attempt(self.gateway.call, "commit", self.hold, **used, **terms))

    def release(self):
        self.gateway.call("release", self.hold)

    def charge(self, used=USED, **terms):
        terms = {"account": self.account, "model": "" if "flat" in used else "unit", **terms}
        return _charged(attempt(self.gateway.call, "charge", **used, **terms))

    def standing(self):
        """Spent and held."""
        balance = self.daemon.balance(self.account)
        return OPENING - balance.balance_quota, balance.held_quota

    def settles_at(self, spent):
        eventually(lambda: not self.entries() and self.standing()[1] == 0)
        assert self.standing() == (spent, 0)

    def entries(self, folder=""):
        return sorted((self.spool / folder).glob("*.json"))

    def log(self):
        return self.gateway.driver.log.read_text()[self._log_start :]

    def another_token(self):
        return self.daemon.admin.CreateToken(
            CreateTokenRequest(token={"name": uuid.uuid4().hex, "role": "ROLE_GATEWAY"})
        ).secret

    def forget_settlements(self):
        other = self.daemon.create(uuid.uuid4().hex, OPENING)
        for _ in range(51):
            self.daemon.quota.Commit(commit(self.daemon.quota.Reserve(reserve(other))))

    def forget_charges(self):
        """Waits until the daemon books again a Charge that it gets now."""
        probe = charge(self.daemon.create(uuid.uuid4().hex, OPENING), "probe")
        first = self.daemon.quota.Charge(probe).receipt_id
        eventually(lambda: self.daemon.quota.Charge(probe).receipt_id != first)

    def resend(self, *arguments, daemon=None):
        """`quotad resend`'s rows."""
        daemon = daemon or self.daemon
        flags = ["--spool", self.spool, "--address", daemon.address, "--token-file", daemon.data / "gateway.token"]
        done = CliRunner().invoke(resend, [*map(str, [*flags, *arguments]), "--json"], catch_exceptions=False)
        rows = json.loads(done.stdout)
        left = any(row["state"] not in ("booked", "discarded") for row in rows)
        assert done.exit_code == (left and "--list" not in arguments)
        return rows


def attempt(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except Failed as failure:
        return str(failure)


def _charged(outcome):
    return outcome if isinstance(outcome, str) else int(outcome.get("chargedQuota", 0))
