import contextlib
import json
import os
import uuid

import pytest
from click.testing import CliRunner

from quotad.cli import main
from quotad.v1.quota_pb2 import ChargeRequest, CommitRequest, ReleaseRequest, ReserveRequest
from tests.support.daemon import refusal_of, running

# An input token of `m` costs one point, and an output token two.
PRICES = {
    "ModelRatio": {"m": 1, "m-mini": 1, "other": 1, "free": 0},
    "CompletionRatio": {"m": 2, "m-mini": 2, "other": 2, "free": 1},
    "GroupRatio": {"default": 1, "half": 0.5, "gold": 1},
    "GroupGroupRatio": {"gold": {"half": 0.25}, "half": {"half": 0.1}},
}


class Site:
    """A daemon, with its operator at the command line and a gateway at its port."""

    def __init__(self, daemon):
        self.daemon = daemon

    def quotad(self, *arguments, status=0, **options):
        """In this process, which is ten times quicker than starting one."""
        words = [*map(str, arguments), "--data", str(self.daemon.data)]
        done = CliRunner().invoke(main, words, catch_exceptions=False, **options)
        assert done.exit_code == status, done.output
        return done

    def account(self, *arguments, **options):
        return self.quotad("account", *arguments, **options).stdout

    def json(self, *arguments, **options):
        return json.loads(self.account(*arguments, "--json", **options))

    def error(self, *arguments, status=1, **options):
        return self.quotad("account", *arguments, status=status, **options).stderr

    def new(self, *flags):
        name = uuid.uuid4().hex[:8]
        self.account("create", name, *flags)
        return name

    def balance(self, name):
        return self.daemon.balance(name).balance_quota

    def available(self, name):
        return self.daemon.balance(name).available_quota

    def request(self, account, points=0, model="m", output=0, **fields):
        estimate = {"input_tokens": points, "output_tokens": output}
        return ReserveRequest(account=account, model=model, estimate=estimate, **fields)

    def reserve(self, *arguments, **fields):
        return self.daemon.quota.Reserve(self.request(*arguments, **fields))

    def refused(self, *arguments, **fields):
        return refusal_of(self.daemon.quota.Reserve, self.request(*arguments, **fields))

    def commit(self, hold, points, output=0, **fields):
        usage = {"input_tokens": points, "output_tokens": output}
        return self.daemon.quota.Commit(CommitRequest(reservation_id=hold.reservation_id, usage=usage, **fields))

    def release(self, hold):
        return self.daemon.quota.Release(ReleaseRequest(reservation_id=hold.reservation_id))

    def spend(self, account, points, model="m", **fields):
        return self.commit(self.reserve(account, points, model, **fields), points)

    def fee(self, account, points):
        flat = {"quota": points, "label": "fee"}
        return self.daemon.quota.Charge(ChargeRequest(request_id=uuid.uuid4().hex, account=account, flat=flat))


@pytest.fixture(scope="session")
def prices(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "prices.json"
    path.write_text(json.dumps(PRICES))
    return path


@pytest.fixture(scope="session")
def site(prices):
    """Shared, so each test makes accounts of its own. The books must balance after all of them."""
    with running("--prices", prices) as daemon:
        yield Site(daemon)
        daemon.cli("audit")


@pytest.fixture
def start(prices):
    """Starts a daemon for one test: `with start() as site`."""

    @contextlib.contextmanager
    def started(data=None):
        with running("--prices", prices, data=data) as daemon:
            yield Site(daemon)

    return started


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("QUOTAD_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def mine():
    """Replaces ~ in a text with a prefix of this test's own."""
    prefix = uuid.uuid4().hex[:8]
    return lambda text: text.replace("~", prefix)


@pytest.fixture
def file(tmp_path, mine):
    def write(text, name="accounts.csv"):
        (tmp_path / name).write_text(mine(text), "utf-8")
        return tmp_path / name

    return write
