import contextlib
import json

import pytest

from quotad.client import Client
from tests.support.daemon import running

# "unit" costs one point an input token and two an output token.
PRICES = {
    "ModelRatio": {"unit": 1, "tenfold": 10},
    "CompletionRatio": {"unit": 2, "tenfold": 2},
    "GroupRatio": {"default": 1, "half": 0.5},
}


@pytest.fixture(scope="session")
def price_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "prices.json"
    path.write_text(json.dumps(PRICES))
    return path


@pytest.fixture(scope="package")
def daemon(price_file):
    with running("--prices", price_file) as daemon:
        yield daemon
        daemon.cli("audit")


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    monkeypatch.setenv("QUOTAD_SPOOL", str(tmp_path / "spool"))
    return tmp_path / "spool"


@pytest.fixture
def account(daemon, request):
    return daemon.create(request.node.name, 1000)


@pytest.fixture
def client(daemon):
    with Client(daemon.address, token=daemon.token) as client:
        yield client


@pytest.fixture
def start(price_file, tmp_path_factory):
    """Starts a daemon of the test's own. Each one has the same data, and by default the same socket."""
    home = tmp_path_factory.mktemp("own")

    def start(*flags, listen=f"unix:{home}/gateway.sock"):
        return stack.enter_context(running("--prices", price_file, "--listen", listen, *flags, data=home / "data"))

    with contextlib.ExitStack() as stack:
        yield start
