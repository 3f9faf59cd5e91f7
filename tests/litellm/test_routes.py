"""The routes other than chat, each to a provider that speaks it and to one that LiteLLM translates for."""

import pytest

from tests.support.upstream import CACHED, Reply

CACHED_COST = (2000 - 1536) + 1536 // 4 + 300 * 2
either_way = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])

RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1,
    "model": "unit",
    "status": "completed",
    "output": [
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "four", "annotations": []}],
        }
    ],
    "usage": {
        "input_tokens": 2000,
        "input_tokens_details": {"cached_tokens": 1536},
        "output_tokens": 300,
        "output_tokens_details": {"reasoning_tokens": 256},
        "total_tokens": 2300,
    },
}
RESPONSE_EVENTS = [
    {"type": "response.created", "response": {**RESPONSE, "status": "in_progress", "output": [], "usage": None}},
    {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "content_index": 0, "delta": "four"},
    {"type": "response.completed", "response": RESPONSE},
]

PROMPT_COUNTS = {"input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 400}
MESSAGE_COST = 10 + 1000 // 4 + 400 * 5 // 4 + 30 * 2
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude",
    "content": [{"type": "text", "text": "four"}],
    "stop_reason": "end_turn",
    "usage": {**PROMPT_COUNTS, "output_tokens": 30},
}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": {**MESSAGE, "content": [], "usage": {**PROMPT_COUNTS, "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "four"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 30}},
    {"type": "message_stop"},
]


def post(caller, path, **body):
    assert "four" in caller.openai.post(path, body=body, cast_to=str)


def test_embeddings(caller, upstream):
    prompt = upstream.plan(Reply(usage={"prompt_tokens": 77, "total_tokens": 77}))
    caller.openai.embeddings.create(model="unit", input=prompt, encoding_format="float")
    assert caller.spent() == 77


def test_text_completions(caller, upstream):
    post(caller, "/v1/completions", model="bridged", prompt=upstream.plan(Reply(usage=CACHED)))
    assert caller.spent() == CACHED_COST


@either_way
@pytest.mark.parametrize(("model", "limit_field"), [("unit", "max_output_tokens"), ("bridged", "max_tokens")])
def test_responses(caller, upstream, model, limit_field, stream):
    native = Reply(verbatim=RESPONSE_EVENTS if stream else RESPONSE)
    prompt = upstream.plan(native if model == "unit" else Reply(usage=CACHED))
    post(caller, "/v1/responses", model=model, input=prompt, stream=stream, metadata={"mine": "kept"})
    [call] = upstream.calls(prompt)
    assert (call.body[limit_field], "quotad" in str(call.body)) == (8192, False)
    assert caller.spent() == CACHED_COST


@either_way
@pytest.mark.parametrize("path", ["/v1/messages", "/v1/chat/completions"])
def test_anthropics_cache_is_counted_once(caller, upstream, path, stream):
    prompt = upstream.plan(Reply(verbatim=MESSAGE_EVENTS if stream else MESSAGE))
    post(caller, path, model="claude", messages=[{"role": "user", "content": prompt}], max_tokens=500, stream=stream)
    assert caller.spent() == MESSAGE_COST


@either_way
def test_messages_translated_to_chat(caller, upstream, stream):
    messages = [{"role": "user", "content": upstream.plan(Reply(usage=CACHED))}]
    post(caller, "/v1/messages", model="bridged", messages=messages, max_tokens=500, stream=stream)
    assert caller.spent() == CACHED_COST


def test_a_list_of_models_is_not_billed_as_one(caller, upstream):
    import openai

    prompt = upstream.plan()
    with pytest.raises(openai.APIStatusError):
        caller.chat(prompt, "unit,tenfold")
    assert (upstream.calls(prompt), caller.spent()) == ([], 0)
