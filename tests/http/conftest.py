import pytest

from tests.support.access import serving
from tests.support.web import HTTP


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("http"), *HTTP, "--http-admin") as site:
        yield site
        assert "Traceback" not in site.daemon.log.read_text()
        site.daemon.cli("audit")
