import pytest

from tests.support.access import serving

# "unit" sells at a point an input token.
PRICES = """
[groups]
half = 0.5
[models.unit]
input = 2
[models.other]
input = 2
[channels.cheap]
cost_ratio = 0.123
[channels.level]
cost_ratio = 0.5
[channels.wrong]
cost_ratio = 0.9
[channels.router]
stated_cost = true
[channels.dear.models.unit]
input = 1.5
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("margin")
    (folder / "own.toml").write_text(PRICES)
    with serving(folder, "--history", "eager", "--prices", folder / "own.toml") as site:
        yield site
        assert " ERROR " not in site.daemon.log.read_text()
