import uuid

import pytest

from tests.support.history import with_history


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with with_history(tmp_path_factory.mktemp("history"), "--admin-listen", "127.0.0.1:0") as daemon:
        yield daemon
        daemon.cli("audit")
        assert " ERROR " not in daemon.log.read_text()


@pytest.fixture
def account(daemon):
    return daemon.create(uuid.uuid4().hex, 1_000_000)
