from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2].parent / "shared/data"


@pytest.fixture(scope="session")
def shared_prices():
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA / "prices"
