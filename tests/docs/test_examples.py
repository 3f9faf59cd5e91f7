"""The pages whose code is functions: each page is followed, and then its functions are called."""

import asyncio
import json
import threading

import pytest

from quotad.client import NotAllowed, OutOfQuota
from tests.docs.blocks import ROOT
from tests.support.upstream import Reply

# At gpt-4o's list prices, of the loopback provider's 100 tokens in and 20 out.
CHAT_COST = 225


@pytest.fixture
def page(reader, upstream):
    def follow(name):
        text = (ROOT / "docs/integrate" / name).read_text("utf-8")
        reader.follow(text, ["quotad serve", "quotad account create alice --credit 5usd"])
        return reader.names

    return follow


def spent(names, account="alice", opening_quota=2_500_000):
    balance = names["quota"].balance(account)
    assert balance.held_quota == 0
    return opening_quota - balance.balance_quota


def test_the_sdks_page(page, quotad_daemon):
    names = page("python.md")
    assert spent(names) == CHAT_COST

    async def read_a_stream():
        quota = names["AsyncClient"](token_file="quotad-data/gateway.token")
        async with quota, names["AsyncOpenAI"]() as openai:
            return [chunk async for chunk in names["stream_chat"](quota, openai, names["messages"])]

    assert len(asyncio.run(read_a_stream())) == 6
    assert spent(names) == 2 * CHAT_COST
    names["test_a_request_is_billed"](quotad_daemon)


def test_the_fallback(page, reader, upstream):
    names = page("recipes.md")
    names["chat"]("alice", upstream.plan(Reply(status=500), Reply()))
    with pytest.raises(names["APIError"]):
        names["chat"]("alice", upstream.plan(Reply(status=500)))
    reader.shell("quotad account set alice --allow-model gpt-4o-mini")
    prompt = upstream.plan(Reply(status=500), Reply())
    with pytest.raises(NotAllowed):
        names["chat"]("alice", prompt)
    assert (len(upstream.calls(prompt)), spent(names)) == (1, CHAT_COST)


def test_the_long_task_and_the_webhook_can_each_be_delivered_twice(page, reader):
    names = page("recipes.md")
    made, failed = names["start_video"]("alice", 10), names["start_video"]("alice", 10)
    assert names["quota"].balance("alice").held_quota == 1_000_000
    for _ in range(2):
        names["finish_video"](made, 8)
        names["finish_video"](failed, 0)
    assert spent(names) == 400_000
    for _ in range(2):
        names["on_payment"]("pay_123", "alice", 80)
    assert spent(names) == 0


TURN_USAGE = {
    "total_tokens": 1500,
    "input_tokens": 1000,
    "output_tokens": 500,
    "input_token_details": {"text_tokens": 0, "audio_tokens": 1000, "cached_tokens": 0},
    "output_token_details": {"text_tokens": 0, "audio_tokens": 500},
}
TURN_COST = 1000 * 16 + 500 * 32


def test_the_realtime_session_stops_at_the_turn_that_it_cannot_afford(page, reader):
    from websockets.sync.server import serve

    names, asked, relayed = page("recipes.md"), [], []
    reader.shell("quotad account create bob --credit 100000")

    def provider(socket):
        for message in socket:
            asked.append(json.loads(message))
            socket.send(json.dumps({"type": "response.output_audio.delta", "delta": "AAAA"}))
            socket.send(json.dumps({"type": "response.done", "response": {"usage": TURN_USAGE}}))

    with serve(provider, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        openai = names["openai"].with_options(websocket_base_url=f"ws://127.0.0.1:{server.socket.getsockname()[1]}")
        with openai.realtime.connect(model="gpt-realtime") as connection:
            context_tokens = 1000
            for _ in range(2):
                context_tokens = names["take_turn"]("bob", connection, context_tokens, relayed.append)
            with pytest.raises(OutOfQuota):
                names["take_turn"]("bob", connection, context_tokens, relayed.append)
    assert [event["response"] for event in asked] == [{"max_output_tokens": 1000}] * 2
    assert (len(relayed), spent(names, "bob", 100_000)) == (4, 2 * TURN_COST)
