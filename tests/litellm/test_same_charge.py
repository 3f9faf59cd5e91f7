"""Through LiteLLM, by any route, a request costs what the provider's own response does."""

import io
import json
import wave

import pytest

from tests.litellm.test_routes import MESSAGE, MESSAGE_EVENTS, RESPONSE, RESPONSE_EVENTS, either_way
from tests.support.upstream import Reply

openai = pytest.importorskip("openai", reason="the litellm extra is not installed")

COUNTS = {"input_tokens": 100_000, "output_tokens": 10_000}
ADVISOR = {"type": "advisor_message", "model": "claude-opus-5-5", "input_tokens": 200_000, "output_tokens": 20_000}
SEARCH = {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"type": "search", "query": "q"}}
ROUTES = ["/v1/chat/completions", "/v1/responses", "/v1/messages"]
by_any_route = pytest.mark.parametrize("path", ROUTES)


@pytest.fixture
def caller(new_caller):
    return new_caller(10**8)


def ask(caller, path, model, prompt, **fields):
    text = {"input": prompt} if "responses" in path else {"messages": [{"role": "user", "content": prompt}]}
    limit = {"max_tokens": 20_000} if "messages" in path else {}
    return caller.openai.post(path, body={"model": model, **text, **limit, **fields}, cast_to=str)


def dollars(caller):
    return caller.spent() / 500_000


def claude(stream, **usage):
    if not stream:
        return MESSAGE | {"usage": COUNTS | usage}
    at_first = {name: value for name, value in usage.items() if name != "iterations"}
    start, *content, delta, stop = MESSAGE_EVENTS
    message = start["message"] | {"usage": COUNTS | at_first | {"output_tokens": 1}}
    return [start | {"message": message}, *content, delta | {"usage": COUNTS | usage}, stop]


@either_way
@by_any_route
@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"speed": "fast"}, 1.2),
        ({"inference_geo": "us"}, 0.66),
        ({"iterations": [COUNTS | {"type": "message"}, ADVISOR]}, 1.8),
    ],
    ids=["fast", "us", "advisor"],
)
def test_anthropic(caller, upstream, path, stream, usage, expected):
    ask(caller, path, "claude-opus-5-5", upstream.plan(Reply(verbatim=claude(stream, **usage))), stream=stream)
    assert dollars(caller) == expected


def test_leaving_a_fast_stream_does_not_make_it_cheaper(caller, upstream):
    prompt = upstream.plan(Reply(verbatim=claude(True, speed="fast"), stall_after=3))
    with caller.chat(prompt, "claude-opus-5-5", stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
    assert dollars(caller) == 0.80004


@either_way
@by_any_route
def test_gemini_with_searches(caller, upstream, path, stream):
    candidate = {
        "content": {"role": "model", "parts": [{"text": "four"}]},
        "finishReason": "STOP",
        "groundingMetadata": {"webSearchQueries": ["a", "b"]},
    }
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 100, "toolUsePromptTokenCount": 10_000}
    response = {"candidates": [candidate], "usageMetadata": usage | {"totalTokenCount": 10_200}}
    prompt = upstream.plan(Reply(verbatim=[response] if stream else response))
    ask(caller, path, "gemini-3.1-pro-preview", prompt, stream=stream)
    assert dollars(caller) == 0.0294


@either_way
@pytest.mark.parametrize(
    ("path", "model", "expected"),
    [(ROUTES[0], "gpt-4.1", 0.31), (ROUTES[1], "gpt-4o", 0.38), (ROUTES[2], "gpt-4o", 0.38)],
)
def test_responses_with_searches(caller, upstream, path, model, expected, stream):
    response = RESPONSE | {"output": [SEARCH] * 3 + RESPONSE["output"], "usage": COUNTS | {"total_tokens": 110_000}}
    events = [*RESPONSE_EVENTS[:-1], {"type": "response.completed", "response": response}]
    ask(caller, path, model, upstream.plan(Reply(verbatim=events if stream else response)), stream=stream)
    assert dollars(caller) == expected


def test_the_output_limit_is_above_the_thinking_budget_or_the_call_is_refused(caller, new_caller, upstream):
    prompt, thinking = upstream.plan(Reply(verbatim=MESSAGE)), {"type": "enabled", "budget_tokens": 16_000}
    caller.chat(prompt, "claude", extra_body={"thinking": thinking, "allowed_openai_params": ["thinking"]})
    with pytest.raises(openai.RateLimitError, match="thinking budget"):
        new_caller(20_000).chat(prompt, "claude", extra_body={"thinking": thinking})
    assert [call.body["max_tokens"] for call in upstream.calls(prompt)] == [16_000 + 8192]


def silence(seconds):
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(8000 * seconds))
    return "a.wav", content.getvalue()


IMAGE = {
    "created": 1,
    "data": [{"b64_json": "AAAA"}],
    "usage": {
        "input_tokens": 200,
        "input_tokens_details": {"text_tokens": 200, "image_tokens": 0},
        "output_tokens": 1000,
        "total_tokens": 1200,
    },
}
RANKED = {
    "id": "a",
    "results": [{"index": 0, "relevance_score": 1}],
    "meta": {"billed_units": {"input_tokens": 100_000}},
}
MEDIA = {
    "image": (IMAGE, 0.041, lambda api, text: api.images.generate(model="gpt-image-1", prompt=text, background="auto")),
    "edit": (IMAGE, 0.041, lambda api, text: api.images.edit(model="gpt-image-1", prompt=text, image=("a.png", b"a"))),
    "speech": (b"sound", 32 * 15e-6, lambda api, text: api.audio.speech.create(model="tts-1", input=text, voice="ash")),
    "transcription": (
        {"text": "four", "usage": {"type": "duration", "seconds": 60}},
        0.006,
        lambda api, text: api.audio.transcriptions.create(model="whisper-1", prompt=text, file=silence(2)),
    ),
    "rerank": (
        RANKED,
        0.005,
        lambda api, text: api.post(
            "/rerank", body={"model": "rerank-v5.0-pro", "query": text, "documents": ["a"]}, cast_to=str
        ),
    ),
}


@pytest.mark.parametrize("name", MEDIA)
def test_images_audio_and_rerank_are_held_and_billed(caller, new_caller, upstream, name):
    answer, expected, call = MEDIA[name]
    prompt = upstream.plan(Reply(verbatim=answer))
    with pytest.raises(openai.RateLimitError):
        call(new_caller(0).openai, prompt)
    call(caller.openai, prompt)
    assert (len(upstream.calls(prompt)), dollars(caller)) == (1, pytest.approx(expected))
    assert "quotad" not in json.dumps(upstream.calls(prompt)[0].body)
