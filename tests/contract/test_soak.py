"""Gateways of every language share a spool and a lossy proxy, while they and the daemon are killed.

`make soak` runs it for longer. The seed fixes the faults and the kills, though not the timing of the processes.
"""

import collections
import contextlib
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from quotad.v1.history_pb2 import ListReceiptsRequest
from tests.client.relay import Fault, relay_to
from tests.contract.gateways import LANGUAGES, Driver, Failed, Gateway
from tests.contract.world import USED, attempt
from tests.support.calls import eventually
from tests.support.daemon import running
from tests.support.history import caught_up

SEED = int(os.environ.get("SOAK_SEED", 1))
ROUNDS = int(os.environ.get("SOAK_ROUNDS", 1))
CALLERS = 4
FAULTS = [None] * 20 + list(Fault)


def serve(gateway, name, chance, accepted):
    """One request. It counts as accepted if the client returned, whether or not the daemon had answered."""
    terms = {"account": "soak", "model": "unit", "tags": {"request": name}}
    if chance.random() < 0.4:
        outcome = attempt(gateway.call, "charge", **terms, **USED)
    else:
        hold = gateway.call("reserve", **terms, estimate={"inputTokens": 300})["reservationId"]
        if chance.random() < 0.2:
            gateway.call("release", hold)
        outcome = attempt(gateway.call, "commit", hold, **USED)
    if outcome != "died":
        accepted[name] = outcome if isinstance(outcome, str) else "answered"


def test_no_charge_is_doubled_and_none_that_was_accepted_is_lost(price_file, tmp_path):
    chance, done, accepted, gateways = random.Random(SEED), threading.Event(), {}, {}
    flags = ("--prices", price_file, "--history", "eager", "--listen", f"unix:{tmp_path}/socket")

    def start_gateway(language):
        driver = Driver(language, tmp_path / "gateways.log")
        stack.callback(driver.kill)
        gateways[language] = Gateway(driver, proxy.address, daemon.token, tmp_path / "spool", 300)

    def call(language, caller):
        own_chance = random.Random(f"{SEED} {language} {caller}")
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            with contextlib.suppress(Failed):
                serve(gateways[language], f"{language} {caller} {number}", own_chance, accepted)
            time.sleep(0.03)

    def await_more(outcome):
        before = list(accepted.values()).count(outcome)
        eventually(lambda: list(accepted.values()).count(outcome) >= before + 20, 120)

    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(running(*flags, data=tmp_path / "data"))
        daemon.create("soak", 10**12)
        proxy = stack.enter_context(relay_to(daemon))
        for method in ("Reserve", "Commit", "Release", "Charge", "Batch"):
            proxy.faults[method] = itertools.cycle(chance.choices(FAULTS, k=997))
        for language in LANGUAGES:
            start_gateway(language)
        with ThreadPoolExecutor(len(LANGUAGES) * CALLERS) as pool:
            callers = [pool.submit(call, language, caller) for language in LANGUAGES for caller in range(CALLERS)]
            try:
                for _ in range(ROUNDS):
                    in_outage, in_health = chance.sample(LANGUAGES, 3), chance.choice(LANGUAGES)
                    await_more("answered")
                    daemon.kill()
                    await_more("pending")
                    for language in in_outage:
                        gateways[language].driver.process.send_signal(chance.choice([9, 15]))
                        start_gateway(language)
                    daemon = stack.enter_context(running(*flags, data=tmp_path / "data"))
                    await_more("answered")
                    gateways[in_health].driver.kill()
                    start_gateway(in_health)
                    proxy.deliver_delayed()
                    await_more("answered")
            finally:
                done.set()
        assert [caller.result() for caller in callers]
        proxy.heal()
        eventually(lambda: not list(tmp_path.glob("spool/*.json")), 60)
        proxy.deliver_delayed()
        booked, page = collections.Counter(), ListReceiptsRequest(page_size=1000)
        while True:
            listed = caught_up(daemon).admin.ListReceipts(page)
            booked.update(receipt.tags["request"] for receipt in listed.receipts)
            if not listed.next_page_token:
                break
            page.page_token = listed.next_page_token
        daemon.cli("audit")
    print(f"seed {SEED}: {dict(collections.Counter(accepted.values()))}, and {len(booked)} booked")
    assert set(accepted.values()) == {"answered", "pending"}
    assert (set(booked.values()), accepted.keys() - booked.keys()) == ({1}, set())
