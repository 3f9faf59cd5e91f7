import json
import uuid

import pytest

from tests.support.daemon import running

# "unit" costs one point an input token and two an output token, so expected amounts can be read off.
PRICES = {
    "ModelRatio": {"unit": 1, "tenfold": 10, "tiny": 0.001, "free": 0},
    "CompletionRatio": {"unit": 2, "tenfold": 2, "tiny": 1, "free": 1},
    "ModelPrice": {"image": 0.12},
    "GroupRatio": {"default": 1, "half": 0.5},
}


@pytest.fixture(scope="session")
def price_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "prices.json"
    path.write_text(json.dumps(PRICES))
    return path


@pytest.fixture(scope="module", params=["native", "grpcio"])
def daemon(request, price_file):
    with running("--prices", price_file, "--listener", request.param) as daemon:
        yield daemon
        daemon.cli("audit")


@pytest.fixture
def account(daemon):
    """A new account with 1,000 points."""
    return daemon.create(uuid.uuid4().hex, 1000)
