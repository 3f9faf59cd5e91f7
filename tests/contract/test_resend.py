"""`quotad resend`, and the SDK's own `resend`."""

import json
import os

import pytest

from quotad.client import Client, NotAllowed, Undelivered, Usage
from quotad.v1.quota_pb2 import Operation
from tests.client.relay import Fault
from tests.contract.world import attempt
from tests.support.daemon import run_cli


@pytest.fixture
def language():
    return "blocking"


def states(rows):
    return [row["state"] for row in rows]


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_refused_entry_waits_until_it_is_mended(world):
    world.reserve()
    assert (world.commit(model="unheard-of"), world.charge(model="unheard-of")) == ("UNKNOWN_MODEL",) * 2
    shown = run_cli("resend", "--list", "--spool", world.spool).stdout
    assert all(part in shown for part in (world.account, world.hold, "refused", "unheard-of"))
    assert states(world.resend()) == ["refused"] * 2
    for entry in world.entries("refused"):
        edit(entry, "unheard-of", "tenfold")
    assert (states(world.resend()), world.resend(), world.standing()) == (["booked"] * 2, [], (2000, 0))


def test_the_operator_decides_what_is_doubtful(forgetful, tmp_path):
    world = forgetful
    world.forget_charges()
    undated = [{"charge": {"requestId": id, "account": world.account, "flat": {"quota": 5}}} for id in "ab"]
    (tmp_path / "logged").write_text("\ufeff" + "\r\n".join(map(json.dumps, undated)) + "\r\n\r\n")
    first, second = world.resend(tmp_path / "logged")
    assert (states([first, second]), world.standing()) == (["doubtful"] * 2, (0, 0))
    assert states(world.resend("--book", first["name"]) + world.resend("--discard", second["name"])) == [
        "booked",
        "discarded",
    ]
    assert (world.resend(), world.standing()) == ([], (5, 0))


def test_undelivered_operations_book_once_however_late(forgetful):
    world = forgetful
    world.gateway.close()
    world.proxy.fail("Charge", Fault.LOSE_REPLY)
    client = Client(world.proxy.address, token=world.daemon.token, timeout_s=0.5, spool=world.spool)
    assert client.charge(world.account, Usage(input_tokens=100), model="unit") is None
    with pytest.raises(Undelivered) as undelivered:
        client.close()
    world.forget_charges()
    [operation] = undelivered.value.operations
    with Client(world.daemon.address, token=world.daemon.token, spool=world.spool) as client:
        for each in (operation, Operation(charge=operation.charge)):
            with pytest.raises(NotAllowed) as refused:
                client.resend(each)
            assert refused.value.reason == "CHARGE_TOO_OLD"
    assert world.standing() == (100, 0)


@pytest.mark.parametrize("heir", ["asyncio", "go", "node"])
def test_entries_that_are_damaged_newer_or_another_users_are_left(world, heir):
    world.proxy.fail("Charge", Fault.LOSE_REQUEST)
    assert world.charge(requestId="own") == "pending"
    attempt(world.gateway.close)
    [entry] = world.entries()
    text = entry.read_text().replace('"own"', '"other"')
    left = {"0-cut": text[:50], "0-newer": text.replace('"format": 1', '"format": 2')}
    if os.geteuid() == 0:
        left["0-planted"] = text
    for name, content in left.items():
        (world.spool / f"{name}.json").write_text(content)
    if os.geteuid() == 0:
        os.chown(world.spool / "0-planted.json", 1, 1)
    world.open(heir, world.daemon.address).close()
    assert ([path.stem for path in world.entries()], world.standing()) == (list(left), (100, 0))
    assert states(world.resend("--list")).count("unreadable") == 2


def test_bad_input_is_named_and_sends_nothing(world, tmp_path):
    good = json.dumps({"charge": {"requestId": "a", "account": world.account, "flat": {"quota": 5}}})
    (tmp_path / "logged").write_text(f"{good}\nnot JSON\n")
    flags = [
        "--spool",
        world.spool,
        "--address",
        world.daemon.address,
        "--token-file",
        world.daemon.data / "gateway.token",
    ]
    assert "logged, line 2" in run_cli("resend", tmp_path / "logged", *flags, status=1).stderr
    assert "has no entry ../x" in run_cli("resend", "--discard", "../x", *flags, status=1).stderr
    assert not world.spool.exists()
