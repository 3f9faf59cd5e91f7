import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf.json_format import Parse

from quotad.client import AsyncClient, Client, Unavailable, Undelivered, Usage
from quotad.v1.quota_pb2 import Operation
from tests.client.relay import relay_to
from tests.support.calls import eventually

ONE = Usage(input_tokens=1)


def cycle(client, account):
    with client.reserve(account, "unit", max_output_tokens=5) as reservation:
        reservation.commit(ONE)


def standing(daemon, account):
    balance = daemon.balance(account)
    return balance.balance_quota, balance.held_quota


def test_calls_pass_a_dead_address_and_a_standby_then_stay_with_the_leader(daemon, account, tmp_path):
    with relay_to(daemon) as standby:
        standby.standby = True
        with Client([f"unix:{tmp_path}/none", standby.address, daemon.address], token=daemon.token) as client:
            for _ in range(3):
                cycle(client, account)
    assert (standby.methods, standing(daemon, account)) == (["Reserve"], (997, 0))


def test_a_frozen_address_is_left_behind(daemon, account):
    with relay_to(daemon) as frozen, Client([frozen.address, daemon.address], token=daemon.token) as client:
        frozen.may_answer.clear()
        cycle(client, account)
    assert standing(daemon, account) == (999, 0)


def test_lost_answers_neither_hold_nor_charge_twice(daemon, account):
    with relay_to(daemon) as relay, Client(relay.address, token=daemon.token) as client:
        relay.answers_to_lose = 2
        reservation = client.reserve(account, "unit", max_output_tokens=5)
        relay.answers_to_lose = 2
        reservation.commit(ONE)
        relay.answers_to_lose = 2
        client.charge(account, ONE, model="unit")
    assert (len(relay.methods), standing(daemon, account)) == (9, (998, 0))


def test_no_call_fails_through_a_handover(daemon):
    account, done = daemon.create("handover", 10**9), threading.Event()

    def work(_):
        cycles = 0
        while not done.is_set():
            cycle(client, account)
            cycles += 1
        return cycles

    with (
        relay_to(daemon) as old,
        relay_to(daemon) as new,
        Client([old.address, new.address], token=daemon.token) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        new.standby = True
        counts = pool.map(work, range(8))
        try:
            eventually(lambda: len(old.methods) > 20)
            old.standby = True
            eventually(lambda: len(new.methods) > 10)
            new.standby = False
            eventually(lambda: len(new.methods) > 50)
        finally:
            done.set()
        cycles = sum(counts)
    assert standing(daemon, account) == (10**9 - cycles, 0)


def test_killing_the_daemon_under_load_fails_no_call_and_loses_no_charge(start):
    first = start()
    account, cycles = first.create("busy", 10**9), 0

    async def work(client, done):
        nonlocal cycles
        while not done.is_set():
            async with client.reserve(account, "unit", max_output_tokens=5) as reservation:
                reservation.record(ONE)
            cycles += 1

    def restart():
        eventually(lambda: cycles > 1000)
        first.kill()
        second, before = start(), cycles
        eventually(lambda: cycles > before + 1000)
        return second

    async def run():
        done = asyncio.Event()
        async with AsyncClient(first.address, token=first.token, timeout_s=60) as client:
            workers = asyncio.gather(*(work(client, done) for _ in range(64)))
            second = await asyncio.to_thread(restart)
            done.set()
            await workers
        return second

    assert standing(asyncio.run(run()), account) == (10**9 - cycles, 0)


def test_a_commit_outlasts_an_outage_that_fails_a_reserve(start):
    first = start()
    account = first.create("patient", 1000)
    with Client(first.address, token=first.token, timeout_s=1) as client:
        reservation = client.reserve(account, "unit", max_output_tokens=5)
        first.kill()
        assert reservation.commit(ONE) is None
        with pytest.raises(Unavailable, match="no answer from unix:"):
            client.reserve(account, "unit", max_output_tokens=5)
        second = start()
        eventually(lambda: standing(second, account) == (999, 0))


def test_closing_reports_what_was_not_delivered_and_it_can_be_resent(daemon, client, account, tmp_path):
    cut_off = Client(f"unix:{tmp_path}/none", token=daemon.token, timeout_s=0.1)
    assert cut_off.charge(account, ONE, model="unit") is None
    with pytest.raises(Undelivered) as undelivered:
        cut_off.close()
    for operation in [*undelivered.value.operations] * 2:
        client.resend(operation)
    assert standing(daemon, account) == (999, 0)
    with pytest.raises(RuntimeError, match="closed"):
        cut_off.balance(account)


@pytest.mark.parametrize("call", ["Client({0}).charge({1})", "asyncio.run(AsyncClient({0}).charge({1}))"])
def test_a_process_that_exits_without_closing_logs_its_charges(daemon, client, account, tmp_path, call):
    call = call.format(
        f"'unix:{tmp_path}/none', token='any', timeout_s=0.1", f"{account!r}, Usage(input_tokens=1), model='unit'"
    )
    script = f"import asyncio; from quotad.client import *; {call}"
    log = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    [line] = [line for line in log.splitlines() if "was not booked" in line]
    client.resend(Parse(line[line.index("{") :], Operation()))
    assert standing(daemon, account) == (999, 0)
