import contextlib

import pytest

from tests.support.upstream import running_upstream


@pytest.fixture(params=["go", "node"])
def language(request):
    return request.param


@pytest.fixture(scope="session")
def upstream():
    with running_upstream() as upstream:
        yield upstream


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack
