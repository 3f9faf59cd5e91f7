import pytest

from tests.support.fleet import fleet_in


@pytest.fixture
def fleet(tmp_path):
    with fleet_in(tmp_path) as fleet:
        yield fleet
