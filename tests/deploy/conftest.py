import contextlib

import pytest

from tests.deploy.host import Host


@pytest.fixture
def host(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda name, variables, upstream=None: Host(stack, tmp_path / name, variables, upstream)
