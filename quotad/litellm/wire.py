"""Reads each provider's response as it arrives, since LiteLLM's translation of it drops what the price depends on."""

import importlib
import importlib.util
import json
import re
import time
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from quotad.client import Usage, provider_usage
from quotad.litellm import visits
from quotad.metering import apis
from quotad.metering.apis import Api
from quotad.metering.requests import Plan
from quotad.metering.responses import Meter, Outcome
from quotad.v1.provider_usage_pb2 import USAGE_FORMAT_BEDROCK_CONVERSE, USAGE_FORMAT_COHERE, UsageFormat

_RERANK = Api("openai", USAGE_FORMAT_COHERE)
# By the end of the path, whatever the provider puts before it.
_APIS = {
    r"/completions": apis.CHAT,
    r"/responses": apis.RESPONSES,
    r"/embeddings": apis.EMBEDDINGS,
    r"/v1/messages|/publishers/anthropic/models/[^/]+|anthropic\.[^/]+/invoke": apis.MESSAGES,
    r":(streamG|g)enerateContent": apis.GEMINI,
    r"/converse": Api("openai", USAGE_FORMAT_BEDROCK_CONVERSE),
    r"/images/(generations|edits)": apis.IMAGES,
    r"/audio/speech": apis.SPEECH,
    r"/audio/transcriptions": apis.TRANSCRIPTION,
    r"/rerank": _RERANK,
}
_PATHS = [(re.compile(f"(?:{ending})$"), api) for ending, api in _APIS.items()]

# Set while a task makes a call of LiteLLM's own, as for a guardrail or a semantic cache.
is_own_call: ContextVar[bool] = ContextVar("quotad_is_own_call", default=False)


class Attempt(NamedTuple):
    """The public name of the model that the router chose, and the channel of its deployment."""

    model: str
    channel: str = ""


class Answer:
    """One response of a provider."""

    def __init__(self, api: Api, attempt: Attempt, estimate: Usage) -> None:
        self.attempt = attempt
        self.meter = Meter(Plan(api, attempt.model, estimate), time.monotonic())
        self._api, self._estimate = api, estimate

    def outcome(self) -> Outcome | None:
        """None if it has no counts."""
        report = self.meter.report()
        if report is None:
            return None
        try:
            document = json.loads(report[0])
        except ValueError:
            return None
        format = self._api.format
        if self._api is apis.IMAGES:  # A response need not repeat what was asked for.
            document = dict(self._estimate.options) | document
        elif self._api is _RERANK and "meta" not in document:  # Jina and Voyage
            format = apis.EMBEDDINGS.format
        return Outcome(provider_usage(UsageFormat.Name(format).removeprefix("USAGE_FORMAT_"), document), not report[1])


def listen() -> None:
    """LiteLLM has no hook for a provider's bytes. Its own client and OpenAI's both send through httpx."""
    for library in filter(importlib.util.find_spec, ("httpx", "httpx2")):
        _wrap(importlib.import_module(library).AsyncClient)


def _wrap(client_type: Any) -> None:
    inner = client_type.send
    if getattr(inner, "is_quotads", False):
        return

    async def send(client: Any, request: Any, **options: Any) -> Any:
        response = await inner(client, request, **options)
        visit = visits.current.get()
        if visit and visit.bill and response.is_success and request.method == "POST" and not is_own_call.get():
            api = next((api for path, api in _PATHS if path.search(request.url.path)), None)
            if answer := api and visit.bill.expect(api):
                _read_along(response, answer.meter, options.get("stream", False))
        return response

    send.is_quotads = True  # type: ignore[attr-defined]
    client_type.send = send


def _read_along(response: Any, meter: Meter, is_unread: bool) -> None:
    meter.begin(response.status_code, response.headers.get("content-type", ""))
    if not is_unread:
        meter.feed(response.content, time.monotonic())
        meter.end(time.monotonic())
        return

    # Every way of reading a response's decoded content goes through this method.
    async def aiter_bytes(*arguments: Any, **options: Any) -> AsyncIterator[bytes]:
        del response.aiter_bytes
        async for chunk in response.aiter_bytes(*arguments, **options):
            meter.feed(chunk, time.monotonic())
            yield chunk
        meter.end(time.monotonic())

    response.aiter_bytes = aiter_bytes
