import contextlib

import pytest

from tests.support.postgres import Cluster


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def schema(postgres):
    return postgres.new_schema()


@pytest.fixture
def cluster(stack, tmp_path, postgres, schema):
    cluster = Cluster(stack, tmp_path, postgres.url(schema))
    yield cluster
    for daemon in cluster.daemons.values():
        log = daemon.log.read_text()
        print(log)
        assert postgres.password not in log and "Traceback" not in log
