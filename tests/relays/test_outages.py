import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client.relay import relay_to
from tests.relays.gateway import PLAIN_COST, Authority, Gateway, openai, text_of
from tests.support.calls import eventually
from tests.support.upstream import Reply


@pytest.fixture
def authority(stack, tmp_path):
    return Authority(stack, tmp_path, "--listen", f"unix:{tmp_path}/first")


def test_no_request_fails_and_no_charge_is_lost_through_a_restart_and_a_move(
    stack, language, authority, upstream, tmp_path
):
    first, second = authority.daemon.address, f"unix:{tmp_path}/second"
    variables = {"QUOTAD_ADDRESS": f"{first}, {second}"}
    caller = Gateway(stack, language, authority, upstream, variables, billing_timeout_ms=120_000).caller(10**9)
    prompt, done = upstream.plan(), threading.Event()

    def work(stream):
        while not done.is_set():
            assert text_of(caller.chat(prompt, stream=stream)) == "One two three four"

    def await_traffic():
        before = len(upstream.calls(prompt))
        eventually(lambda: len(upstream.calls(prompt)) > before + 30)

    with ThreadPoolExecutor(8) as pool:
        workers = pool.map(work, [False, True] * 4)
        try:
            await_traffic()
            authority.daemon.kill()
            authority.start("--listen", first)
            await_traffic()
            authority.daemon.process.terminate()
            authority.daemon.process.wait()
            authority.start("--listen", second)
            await_traffic()
        finally:
            done.set()
        list(workers)
    assert caller.spent() == len(upstream.calls(prompt)) * PLAIN_COST
    authority.daemon.cli("audit")


def test_an_outage_refuses_new_requests_and_a_stopping_relay_waits_to_settle(stack, language, authority, upstream):
    gateway = Gateway(stack, language, authority, upstream, billing_timeout_ms=1500)
    caller, refused = gateway.caller(), upstream.plan()
    running, failing = upstream.plan(Reply(stall_after=1)), upstream.plan(Reply(stall_after=0, cut_after=0))
    with ThreadPoolExecutor(2) as pool:
        stream, failure = caller.chat(running, stream=True), pool.submit(caller.chat, failing)
        calls = [upstream.wait_for_stall(prompt) for prompt in (running, failing)]
        authority.daemon.kill()
        text = pool.submit(text_of, stream)
        for call in calls:
            call.resume.set()
        with pytest.raises(openai.InternalServerError, match="billing is unavailable") as refusal:
            caller.chat(refused)
        assert (refusal.value.status_code, upstream.calls(refused)) == (503, [])
        assert (text.result(30), failure.exception(30).status_code) == ("One two three four", 502)
    gateway.relay.process.terminate()
    authority.start("--listen", authority.daemon.address)
    assert gateway.relay.process.wait(60) == 0
    assert caller.spent() == PLAIN_COST


def test_calls_pass_a_dead_address_a_standby_and_a_frozen_one_and_then_stay(
    stack, language, authority, upstream, tmp_path
):
    standby, frozen = (stack.enter_context(relay_to(authority.daemon)) for _ in range(2))
    standby.standby = True
    frozen.may_answer.clear()
    addresses = [f"unix:{tmp_path}/none", standby.address, frozen.address, authority.daemon.address]
    caller = Gateway(stack, language, authority, upstream, {"QUOTAD_ADDRESS": ",".join(addresses)}).caller()
    for _ in range(3):
        caller.chat(upstream.plan())
    assert (caller.spent(), standby.methods, frozen.methods) == (3 * PLAIN_COST, ["Reserve"], ["Reserve"])


def test_lost_answers_neither_hold_nor_charge_twice(stack, language, authority, upstream):
    lossy = stack.enter_context(relay_to(authority.daemon))
    caller = Gateway(stack, language, authority, upstream, {"QUOTAD_ADDRESS": lossy.address}).caller()
    prompt, lossy.answers_to_lose = upstream.plan(Reply(stall_after=1)), 2
    stream = caller.chat(prompt, stream=True)
    lossy.answers_to_lose = 2
    upstream.wait_for_stall(prompt).resume.set()
    text_of(stream)
    eventually(lambda: lossy.methods.count("Commit") >= 3)
    assert lossy.methods.count("Reserve") >= 3
    assert caller.spent() == PLAIN_COST
