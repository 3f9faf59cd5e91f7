"""The providers' own SDKs, through real Envoy."""

import pytest

from tests.envoy.provider import STALL
from tests.envoy.site import COST, HELLO, customer_of
from tests.support import answers

openai = pytest.importorskip("openai")
anthropic = pytest.importorskip("anthropic")
genai = pytest.importorskip("google.genai")

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # Completions and translations.

TEXT = "".join(answers.WORDS)
WAV = b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x80\x3e\0\0\0\x7d\0\0" + bytes(64_000 - 32)  # Two seconds.


@pytest.fixture
def gpt(gateway, customer):
    with openai.OpenAI(base_url=f"{gateway.envoy.url}/v1", api_key=customer.key, max_retries=0) as client:
        yield client


def claude_of(gateway, customer):
    return anthropic.Anthropic(base_url=gateway.envoy.url, api_key=customer.key, max_retries=0)


def gemini_of(gateway, customer):
    return genai.Client(api_key=customer.key, http_options={"base_url": gateway.envoy.url})


def test_openai_text(gpt, provider, customer):
    provider.answer(answers.CHAT)
    assert gpt.chat.completions.create(model="unit", messages=HELLO).choices[0].message.content == TEXT
    provider.stream(*answers.chat_events())
    chunks = gpt.chat.completions.create(model="unit", messages=HELLO, stream=True)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == TEXT
    provider.stream(*answers.chat_events())
    assert len(list(gpt.completions.create(model="unit", prompt="Hello", stream=True))) == len(answers.WORDS)
    provider.answer(answers.RESPONSE)
    assert gpt.responses.create(model="unit", input="Hello").output_text == TEXT
    provider.stream(*answers.response_events())
    assert list(gpt.responses.create(model="unit", input="Hello", stream=True))[-1].type == "response.completed"
    provider.answer({"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 7, "total_tokens": 7}})
    assert gpt.embeddings.create(model="unit", input="Hello").data[0].embedding == [0.5]
    assert customer.paid() == 5 * COST + 7
    assert customer.key not in repr(provider.received)


def test_openai_images_and_audio(gpt, provider, customer):
    provider.answer({"created": 1, "data": [{"url": "a"}, {"url": "b"}]})
    assert len(gpt.images.generate(model="image", prompt="A cat", n=2, background="opaque").data) == 2
    provider.answer({"created": 1, "data": [{"url": "a"}]})
    gpt.images.edit(model="image", prompt="A hat", image=("cat.png", b"\x89PNG\r\n"))
    assert customer.paid() == (images := 3 * 60_000)
    provider.answer({"text": "Hi", "usage": {"type": "tokens", "input_tokens": 100, "output_tokens": 20}})
    assert gpt.audio.transcriptions.create(model="unit", file=("hi.wav", WAV)).text == "Hi"
    assert WAV in provider.received[-1].body
    provider.answer(b"Hi", content_type="text/plain")
    assert gpt.audio.translations.create(model="unit", file=("hi.wav", WAV), response_format="text") == "Hi"
    assert customer.paid() == (heard := images + COST + 40 + 2 * 8)
    provider.answer(b"ID3\xff\xfb", content_type="audio/mpeg")
    assert gpt.audio.speech.create(model="unit", voice="ash", input="x" * 60).content == b"ID3\xff\xfb"
    assert customer.paid() == heard + 60  # By the character.


def test_anthropic(gateway, provider, customer):
    with claude_of(gateway, customer) as claude:
        provider.answer(answers.MESSAGE)
        assert claude.beta.messages.create(model="unit", messages=HELLO, max_tokens=50).content[0].text == TEXT
        provider.stream(*answers.message_events())
        with claude.messages.stream(model="unit", messages=HELLO, max_tokens=50) as stream:
            assert stream.get_final_text() == TEXT
    assert customer.paid() == 2 * COST
    assert {each.headers["x-api-key"] for each in provider.received} == {"operators-anthropic-key"}


def test_google(gateway, provider, customer):
    with gemini_of(gateway, customer) as gemini:
        provider.answer(answers.gemini(TEXT, finishReason="STOP"))
        assert gemini.models.generate_content(model="unit", contents="Hello").text == TEXT
        provider.stream(*answers.gemini_events())
        assert "".join(each.text for each in gemini.models.generate_content_stream(model="unit", contents="Hi")) == TEXT
        provider.answer({"embeddings": [{"values": [0.5]}], "usageMetadata": {"promptTokenCount": 7}})
        assert gemini.models.embed_content(model="unit", contents="Hello").embeddings[0].values == [0.5]
        provider.answer({"models": [{"name": "models/unit"}]})
        assert [model.name for model in gemini.models.list()] == ["models/unit"]
    assert customer.paid() == 2 * COST + 7
    assert provider.received[0].json["generationConfig"]["maxOutputTokens"] == 8192
    assert {each.headers["x-goog-api-key"] for each in provider.received} == {"operators-gemini-key"}


def test_closing_a_stream_early_is_billed(gpt, provider, customer):
    provider.stream(*answers.chat_events()[:2], STALL)
    with gpt.chat.completions.create(model="unit", messages=HELLO, stream=True) as chunks:
        assert next(chunks).choices[0].delta.content == "One"
    assert customer.paid() > 10


def test_each_sdk_understands_a_refusal(gateway, daemon):
    poor = customer_of(daemon, 0)
    gpt = openai.OpenAI(base_url=f"{gateway.envoy.url}/v1", api_key=poor.key)
    with gpt, pytest.raises(openai.RateLimitError) as refused:
        gpt.chat.completions.create(model="unit", messages=HELLO)
    assert refused.value.code == "insufficient_quota"
    with claude_of(gateway, poor) as claude, pytest.raises(anthropic.APIStatusError, match="billing_error"):
        claude.messages.create(model="unit", messages=HELLO, max_tokens=50)
    with gemini_of(gateway, poor) as gemini, pytest.raises(genai.errors.ClientError, match="RESOURCE_EXHAUSTED"):
        gemini.models.generate_content(model="unit", contents="Hello")
