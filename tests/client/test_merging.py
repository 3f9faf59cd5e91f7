import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from quotad.client import AsyncClient, Client, InsufficientQuota, InvalidRequest, Usage
from tests.client.relay import relay_to

ONE = Usage(input_tokens=1)


@pytest.fixture
def relay(daemon):
    with relay_to(daemon) as relay:
        yield relay


@pytest.fixture
def run(daemon, relay):
    async def with_client(work):
        async with AsyncClient(relay.address, token=daemon.token) as client:
            return await work(client)

    return lambda work: asyncio.run(with_client(work))


async def cycle(client, account, tokens=1):
    async with client.reserve(account, "unit", input_tokens=tokens, max_output_tokens=0) as reservation:
        return (await reservation.commit(Usage(input_tokens=tokens))).charged_quota


def test_a_lone_call_is_unary(run, relay, account):
    run(lambda client: cycle(client, account))
    assert relay.methods == ["Reserve", "Commit"]


def test_concurrent_calls_merge_and_each_gets_its_own_answer(run, relay, daemon):
    account = daemon.create("rich", 10**7)
    sizes = range(1, 3001)
    assert run(lambda client: asyncio.gather(*(cycle(client, account, size) for size in sizes))) == list(sizes)
    assert len(relay.methods) < 30
    assert daemon.balance(account).balance_quota == 10**7 - sum(sizes)


def test_a_refusal_in_a_batch_fails_only_its_own_call(run, account):
    def calls(client):
        cycles = (cycle(client, account, size) for size in (1, 2, 5000, 3))
        return asyncio.gather(*cycles, client.quote("unit", ONE), return_exceptions=True)

    first, second, refused, third, quote = run(calls)
    assert (first, second, third, quote.quota) == (1, 2, 3, 1)
    assert (type(refused), refused.metadata["needed"]) == (InsufficientQuota, "5000")


def test_large_calls_are_split_to_fit_a_message(run, account):
    def calls(client):
        models = ["unit", *["x" * 1_000_000] * 5, "unit"]
        return asyncio.gather(*(client.charge(account, ONE, model=model) for model in models), return_exceptions=True)

    first, *too_large, last = run(calls)
    assert (first.charged_quota, last.charged_quota) == (1, 1)
    assert {type(refusal) for refusal in too_large} == {InvalidRequest}


def test_threads_merge_too(relay, daemon, account):
    def charge(_):
        return client.charge(account, ONE, model="unit").receipt_id

    with Client(relay.address, token=daemon.token) as client, ThreadPoolExecutor(32) as pool:
        assert len(set(pool.map(charge, range(500)))) == 500
    assert "Batch" in relay.methods
    assert daemon.balance(account).balance_quota == 500


async def cancel_once_run(relay, *calls):
    relay.may_answer.clear()
    relay.ran.clear()
    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.to_thread(relay.ran.wait)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    relay.may_answer.set()


@pytest.mark.parametrize("count", [1, 5])
def test_a_cancelled_reserve_leaves_no_hold(run, relay, daemon, account, count):
    run(lambda client: cancel_once_run(relay, *(cycle(client, account) for _ in range(count))))
    balance = daemon.balance(account)
    assert (balance.balance_quota, balance.held_quota) == (1000, 0)


def test_a_task_cancelled_as_its_answer_arrives_leaves_no_hold(run, daemon, account):
    async def work(client):
        async def first_in_the_batch():
            reservation = await client.reserve(account, "unit", max_output_tokens=5)
            assert tasks[2].cancel()
            await reservation.release()

        tasks = [
            asyncio.create_task(step) for step in (cycle(client, account), first_in_the_batch(), cycle(client, account))
        ]
        await asyncio.wait(tasks)
        assert [task.cancelled() for task in tasks] == [False, False, True]

    run(work)
    assert daemon.balance(account).held_quota == 0


@pytest.mark.parametrize("count", [1, 5])
def test_a_cancelled_commit_is_still_booked(run, daemon, account, count):
    async def work(client):
        held = [await client.reserve(account, "unit", max_output_tokens=5) for _ in range(count)]
        tasks = [asyncio.create_task(reservation.commit(ONE)) for reservation in held]
        await asyncio.sleep(0)
        assert all(task.cancel() for task in tasks)
        await asyncio.wait(tasks)

    run(work)
    balance = daemon.balance(account)
    assert (balance.balance_quota, balance.held_quota) == (1000 - count, 0)


def test_a_forgotten_await_is_named(run, account):
    with pytest.raises(RuntimeError, match="nothing was reserved"):
        run(lambda client: client.reserve(account, "unit", max_output_tokens=5).commit(ONE))
