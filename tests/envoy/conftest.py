import pytest

from benchmarks.envoy_stack import full_duplex
from tests.envoy.provider import running_provider
from tests.envoy.site import customer_of, gateway_to
from tests.support.history import with_history


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    with with_history(tmp_path_factory.mktemp("envoy")) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def shared_provider():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    shared_provider.reset()
    return shared_provider


@pytest.fixture(scope="module", params=["buffered", "duplex"])
def gateway(request, daemon, shared_provider, tmp_path_factory):
    edits = [full_duplex] if request.param == "duplex" else []
    flags = "--free", "POST /v1/moderations", "--free", "GET /v1/open/*"
    with gateway_to(daemon, shared_provider, tmp_path_factory.mktemp("state"), *flags, edits=edits) as gateway:
        yield gateway


@pytest.fixture
def customer(daemon):
    return customer_of(daemon)
