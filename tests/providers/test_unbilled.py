"""No count is dropped in silence."""

import json
import typing

import pytest

from quotad.journal.v1.journal_pb2 import MARK_EMPTY
from quotad.pricing.providers.reader import read_marked_usage
from quotad.v1.provider_usage_pb2 import UsageFormat
from quotad.v1.quota_pb2 import ChargeRequest, CommitRequest, QuoteRequest, ReserveRequest
from tests.providers.test_recordings import FORMATS, rows  # noqa: F401
from tests.support.calls import eventually
from tests.support.daemon import running
from tests.support.web import HTTP, fetch

CHAT = {"prompt_tokens": 10, "completion_tokens": 2}


def read(format_name, document, **dump):
    return read_marked_usage(UsageFormat.Value(f"USAGE_FORMAT_{format_name}"), json.dumps(document, **dump))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("format_name", "document", "expected"),
    [
        ("OPENAI_CHAT", CHAT | {"dream_tokens": 7, "zero_tokens": 0, "flag": True, "name": "12"}, {"dream_tokens": 7}),
        ("OPENAI_CHAT", {"created": 5, "n": 3, "id": 'a\\"}\\\\', "usage": CHAT | {"new": 1.5}}, {"new": 2}),
        ("OPENAI_CHAT", CHAT | {"new_details": [{"audio_tokens": 3}]}, {"new_details.audio_tokens": 3}),
        (
            "OPENAI_CHAT",
            CHAT | {"prompt_tokens_details": {"smell_tokens": 3}},
            {"prompt_tokens_details.smell_tokens": 3},
        ),
        ("OPENAI_CHAT", CHAT | {"time_to_first_token": 0.2, "latency_ms": 3, "estimated_cost": 1e-5}, {}),
        ("OPENAI_CHAT", {"eval_count": 2, "total_duration": 99, "context": [1, 2], "created_at": "x"}, {}),
        (
            "OPENAI_RESPONSES",
            {"response": {"top_p": 1, "usage": {"input_tokens": 1}, "tool_usage": {"shell": {"sessions": 2}}}},
            {"response.tool_usage.shell.sessions": 2},
        ),
        (
            "ANTHROPIC",
            [{"message": {"usage": {"input_tokens": 1, "new": 1}}}, {"index": 1}, {"usage": {"new": 4}}],
            {"new": 4},
        ),
        ("GEMINI", {"usageMetadata": {"promptTokenCount": "1", "newTokenCount": "8"}}, {"newTokenCount": 8}),
        ("BEDROCK_CONVERSE", {"metrics": {"latencyMs": 9}, "usage": {"inputTokens": 1, "units": 2}}, {"units": 2}),
        ("COHERE", {"meta": {"billed_units": {"input_tokens": 1, "videos": 2}}}, {"meta.billed_units.videos": 2}),
        ("OPENAI_TRANSCRIPTION", {"duration": 2, "segments": [{"id": 1, "end": 2.0}]}, {}),
    ],
)
def test_an_unknown_count_is_named(format_name, document, expected, indent):
    assert dict(read(format_name, document, indent=indent)[0].unbilled) == expected


def test_the_names_are_few_short_and_plain():
    usage, _ = read("OPENAI_CHAT", CHAT | {f"\x1b{number}" + "é" * 999: 1 for number in range(5000)})
    assert len(usage.unbilled) == 16
    assert all(len(name) <= 128 and name.isascii() and name.isprintable() for name in usage.unbilled)


def test_all_zeros_are_marked_unless_the_provider_says_that_it_is_free():
    assert read("OPENAI_CHAT", {"usage": {"prompt_tokens": 0, "completion_tokens": 0}})[1] == MARK_EMPTY
    assert read("ANTHROPIC", {"stop_reason": "refusal", "usage": {"input_tokens": 9}})[1] == 0


def test_every_recorded_field_is_known(rows):  # noqa: F811
    for row in (row for row in rows if "no_counts" not in row["flags"]):
        usage, _ = read(FORMATS[row["api"]], row["usage"])
        assert not usage.unbilled and "service_tier" not in usage.options, row["id"]


def filled(kind):
    """A value of one of an SDK's types, with 1 for every number in it."""
    if hasattr(kind, "model_fields"):
        kind.model_rebuild()
        return {field.alias or name: filled(field.annotation) for name, field in kind.model_fields.items()}
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin is list:
        return [filled(members[0])]
    if origin is typing.Literal or not members:
        return 1 if kind in (int, float) else None
    values = [value for member in members if (value := filled(member)) is not None]
    if values and all(isinstance(value, dict) for value in values):
        return {name: item for value in values for name, item in value.items()}
    return values[0] if values else None


@pytest.mark.parametrize(
    ("format_name", "module", "name"),
    [
        ("OPENAI_CHAT", "openai.types.chat", "ChatCompletion"),
        ("OPENAI_CHAT", "openai.types.chat", "ChatCompletionChunk"),
        ("OPENAI_EMBEDDINGS", "openai.types", "CreateEmbeddingResponse"),
        ("OPENAI_RESPONSES", "openai.types.responses", "ResponseUsage"),
        ("OPENAI_RESPONSES", "openai.types.responses.response", "ToolUsage"),
        ("OPENAI_REALTIME", "openai.types.realtime", "RealtimeResponseUsage"),
        ("OPENAI_IMAGES", "openai.types", "ImagesResponse"),
        ("OPENAI_TRANSCRIPTION", "openai.types.audio", "Transcription"),
        ("OPENAI_TRANSCRIPTION", "openai.types.audio", "TranscriptionVerbose"),
        ("ANTHROPIC", "anthropic.types", "Usage"),
        ("ANTHROPIC", "anthropic.types.beta", "BetaUsage"),
        ("ANTHROPIC", "anthropic.types.beta", "BetaMessageDeltaUsage"),
        ("GEMINI", "google.genai.types", "GenerateContentResponseUsageMetadata"),
        ("GEMINI", "google.genai.types", "UsageMetadata"),
    ],
)
def test_every_count_in_a_providers_sdk_is_known(format_name, module, name):
    document = filled(getattr(pytest.importorskip(module, reason="`make providers` has not been run"), name))
    if name == "ToolUsage":
        document = {"usage": {"input_tokens": 1}, "tool_usage": document}
    if "svg_usage" in document:
        document["svg_usage"]["model"] = "m"
    usage, marks = read(format_name, document)
    assert (dict(usage.unbilled), marks & MARK_EMPTY) == ({}, 0)


def test_every_count_in_bedrocks_model_is_known():
    session = pytest.importorskip("botocore.session", reason="`make providers` has not been run").get_session()
    members = session.get_service_model("bedrock-runtime").shape_for("TokenUsage").members
    document = {name: 1 for name, shape in members.items() if shape.type_name in ("integer", "long")}
    assert len(document) >= 5 and not read("BEDROCK_CONVERSE", document)[0].unbilled


def test_the_operator_sees_marks_in_the_log_the_metrics_and_one_alert(tmp_path):
    def reported(**fields):
        return {"format": "USAGE_FORMAT_OPENAI_CHAT", "json": json.dumps(CHAT | fields)}

    def charge(id, **used):
        return daemon.quota.Charge(ChargeRequest(request_id=id, account="a", model="gpt-4o", **used)).marks

    with running(data=tmp_path / "data") as daemon:
        daemon.create("a", 1000)
        assert charge("plain", provider_usage=reported(reasoning_tokens=1, cached_tokens=1)) == []
        assert charge("first", provider_usage=reported(dream_tokens=5)) == ["unbilled:dream_tokens"]
    with running("--history", "eager", *HTTP, data=tmp_path / "data") as daemon:
        for _ in range(2):
            assert charge("second", provider_usage=reported(dream_tokens=5)) == ["unbilled:dream_tokens"]
        assert charge("tier", usage={"input_tokens": 1, "service_tier": "SERVICE_TIER_ULTRAFAST"}) == ["fallback"]
        assert charge("kind", usage={"audio_input_tokens": 1}) == ["fallback"]
        quote = QuoteRequest(model="gpt-4o", provider_usage=reported(service_tier="scale"))
        assert daemon.quota.Quote(quote).marks == ["fallback"]
        hold = daemon.quota.Reserve(ReserveRequest(account="a", model="gpt-4o", estimate={"input_tokens": 1}))
        zeros = reported(prompt_tokens=0, completion_tokens=0)
        commit = CommitRequest(reservation_id=hold.reservation_id, provider_usage=zeros)
        assert daemon.quota.Commit(commit).marks == ["empty"]

        eventually(lambda: "empty" in daemon.cli("log", "--marked").stdout)
        marks = [json.loads(line)["marks"] for line in daemon.cli("log", "--marked", "--json").stdout.splitlines()]
        assert marks == [["unbilled:dream_tokens"]] * 2 + [["fallback"]] * 2 + [["empty"]]
        assert daemon.cli("alerts").stdout.count("dream_tokens") == 1
        assert (
            'quotad_marked_receipts_total{mark="fallback"} 2.0'
            in fetch(
                daemon, "/metrics", daemon.cli("token", "create", "watcher", "--role", "viewer").stdout.strip()
            ).text
        )
    daemon.cli("audit")
