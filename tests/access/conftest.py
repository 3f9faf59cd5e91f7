import pytest

from tests.support.access import serving


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("access"), "--remembered-settlements", 4) as site:
        yield site
        site.daemon.cli("audit")
