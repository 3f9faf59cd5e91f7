"""Every client books a charge on the channel that its caller believes it used."""

import contextlib

import pytest

from tests.client.relay import Fault
from tests.contract.world import World
from tests.support.daemon import running
from tests.support.history import listed


@pytest.fixture(scope="module")
def daemon(price_file):
    with running("--prices", price_file, "--history", "eager") as daemon:
        yield daemon


def test_the_channel_reaches_the_receipt(language, drivers, daemon, tmp_path):
    with contextlib.ExitStack() as stack:
        world = World(stack, language, drivers, daemon, tmp_path / "spool")
        world.charge(channel="charged")
        world.reserve(channel="reserved")
        world.commit(channel="committed")
        world.reserve(channel="reserved")
        world.extend(channel="extended")
        world.release()
        world.commit()
        world.reserve(channel="reserved")
        world.proxy.fail("Extend", Fault.LOSE_REPLY)
        assert world.extend(channel="unseen") == "unavailable"
        world.commit()
        world.settles_at(400)
    channels = [receipt.channel for receipt in listed(daemon, account=world.account)]
    assert channels[::-1] == ["charged", "committed", "extended", "reserved"]
