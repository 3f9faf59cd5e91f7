"""one-hub's list, new-api's options table, and bare maps."""

import json

import pytest
from click.testing import CliRunner

from quotad.cli import main
from quotad.importers.prices.files import PriceFileError, read_maps
from quotad.pricing import PriceBook, Usage
from tests.support.books import book_of, read

CHAT = {"model": "chat", "type": "tokens", "channel_type": 1, "input": 2.5, "output": 15}
ONE_HUB = [
    CHAT | {"extra_ratios": {"cached_tokens": 0.1, "output_audio_tokens": 2, "input_text_tokens": 3}},
    CHAT | {"model": "claude-*", "channel_type": 14},
    CHAT | {"model": "painter", "type": "times", "input": 20},
    CHAT | {"model": "twice"},
    CHAT | {"model": "twice", "input": 3},
    CHAT | {"model": "twice"},
    CHAT | {"model": "timed", "type": "minutes"},
]


@pytest.mark.parametrize("content", [ONE_HUB, {"success": True, "data": ONE_HUB}])
def test_one_hubs_list(content):
    book, draft = book_of(content), read(content).draft
    assert book.price("chat", Usage(input_tokens=100, cache_read_tokens=100, output_tokens=10)) == 250 + 25 + 150
    assert book.price("chat", Usage(audio_output_tokens=10)) == 300
    assert book.price("claude-9", Usage(cache_read_tokens=100, cache_write_tokens=80)) == 25 + 250
    assert book.price("painter", Usage(input_tokens=5)) == 20_000
    assert (list(draft.models), list(draft.left_out)) == (["chat", "claude-*", "painter"], ["twice", "timed"])
    assert "'input_text_tokens', which is ignored: chat" in draft.notes(in_full=True)[-1]


TABLE = (
    'key,value\nSMTPToken,hunter2\nModelRatio,"{\n""chat"": 1.5}"\nAudioRatio,NULL\nCompletionRatio,"{""chat"":4}"\n'
)


@pytest.mark.parametrize(
    "text", [TABLE, "Options\n\n" + TABLE.replace("key,value", '"Key","Value"'), TABLE.replace(",", ";")]
)
def test_the_options_table(text):
    assert book_of(text).price("chat", Usage(input_tokens=2, output_tokens=1)) == 9
    assert "no ModelPrice or CacheRatio or GroupRatio" in read(text).notes[0]


def test_a_bare_map_needs_its_kind(tmp_path):
    ratios, completions = tmp_path / "prompt.json", tmp_path / "completion.json"
    ratios.write_text(json.dumps({"chat": 1.25}))
    completions.write_text(json.dumps({"chat": 4}))

    def check(*flags):
        return CliRunner().invoke(main, ["prices", "check", str(ratios), *flags], catch_exceptions=False).output

    assert "--kind ModelRatio" in check()
    assert "1 models" in check("--kind", "ModelRatio", "--with", f"CompletionRatio={completions}")
    assert "Did you mean ModelRatio?" in check("--kind", "modelratio")
    assert "KIND=FILE" in check("--kind", "ModelRatio", "--with", str(completions))
    usage = Usage(input_tokens=4, output_tokens=1)
    both = read_maps([("ModelRatio", ratios), ("CompletionRatio", completions)])
    assert PriceBook.from_document(both.document).price("chat", usage) == 10
    assert PriceBook.from_document(read_maps([("ModelPrice", ratios)]).document).price("chat", usage) == 625_000
    with pytest.raises(PriceFileError, match=r"no prices.*no ModelRatio"):
        read_maps([("CompletionRatio", completions)])
