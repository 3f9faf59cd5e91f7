"""Providers' answers as they are on the wire. Each reports 100 input tokens and 20 output tokens."""

import json

WORDS = ("One", " two", " three", " four")
CHAT_USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
_CHAT = {"id": "c", "created": 1, "model": "unit"}
_GEMINI_USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 15, "thoughtsTokenCount": 5, "totalTokenCount": 120}

CHAT = {
    **_CHAT,
    "object": "chat.completion",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "".join(WORDS)}, "finish_reason": "stop"}],
    "usage": CHAT_USAGE,
}
MESSAGE = {
    "id": "m",
    "type": "message",
    "role": "assistant",
    "model": "unit",
    "content": [{"type": "text", "text": "".join(WORDS)}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 100, "output_tokens": 20},
}
RESPONSE = {
    "id": "r",
    "object": "response",
    "error": None,
    "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "".join(WORDS)}]}],
    "usage": {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120},
}


def gemini(text, **candidate):
    usage = _GEMINI_USAGE if candidate else {"promptTokenCount": 100, "totalTokenCount": 100}
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **candidate}],
        "usageMetadata": usage,
    }


def event(data, ending="\n"):
    name = f"event: {data['type']}{ending}" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}{ending}{ending}".encode()


def chat_events(words=WORDS):
    """The last but one has the usage."""
    head = {**_CHAT, "object": "chat.completion.chunk", "usage": None}
    chunks = [{**head, "choices": [{"index": 0, "delta": {"content": word}, "text": ""}]} for word in words]
    return [*map(event, chunks), event({**head, "choices": [], "usage": CHAT_USAGE}), b"data: [DONE]\n\n"]


def message_events():
    start = {**MESSAGE, "content": [], "stop_reason": None, "usage": {"input_tokens": 100, "output_tokens": 1}}
    events = [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}} for word in WORDS),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]
    return list(map(event, events))


def response_events():
    events = [
        {"type": "response.created", "response": {**RESPONSE, "output": [], "usage": None}},
        *({"type": "response.output_text.delta", "delta": word} for word in WORDS),
        {"type": "response.output_text.done", "text": "".join(WORDS)},
        {"type": "response.completed", "response": RESPONSE},
    ]
    return list(map(event, events))


def gemini_events():
    return [event(chunk, "\r\n") for chunk in [*map(gemini, WORDS[:-1]), gemini(WORDS[-1], finishReason="STOP")]]
