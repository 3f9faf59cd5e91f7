import contextlib
import json
import socket

import pytest

from tests.contract.gateways import LANGUAGES, Driver
from tests.contract.world import PRICES, World
from tests.support.daemon import running


@pytest.fixture(scope="package")
def price_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "prices.json"
    path.write_text(json.dumps(PRICES))
    return path


@pytest.fixture(scope="package")
def forgetful_daemon(price_file):
    """It forgets a Charge's id after two seconds, and all but the last 50 settlements."""
    with running("--prices", price_file, "--charge-id-ttl", "2s", "--remembered-settlements", 50) as daemon:
        yield daemon
        daemon.cli("audit")


@pytest.fixture(scope="package")
def patient_daemon(price_file):
    with running("--prices", price_file) as daemon:
        yield daemon
        daemon.cli("audit")


@pytest.fixture(scope="package")
def drivers(tmp_path_factory):
    """One process for each language, until a test kills it. Its proxy for providers refuses everything."""
    started, logs = {}, tmp_path_factory.mktemp("drivers")
    deaf = socket.socket()
    deaf.bind(("127.0.0.1", 0))
    variables = ("https_proxy", "http_proxy", "grpc_proxy", "HTTPS_PROXY")
    proxies = dict.fromkeys(variables, f"http://127.0.0.1:{deaf.getsockname()[1]}")

    def driver(language):
        if language not in started or started[language].process.returncode is not None:
            started[language] = Driver(language, logs / language, no_proxy="", NO_PROXY="", **proxies)
        return started[language]

    yield driver
    for each in started.values():
        each.kill()
    deaf.close()


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def world(language, drivers, patient_daemon, tmp_path):
    with contextlib.ExitStack() as stack:
        yield World(stack, language, drivers, patient_daemon, tmp_path / "state/spool")


@pytest.fixture
def forgetful(language, drivers, forgetful_daemon, tmp_path):
    with contextlib.ExitStack() as stack:
        yield World(stack, language, drivers, forgetful_daemon, tmp_path / "spool")
