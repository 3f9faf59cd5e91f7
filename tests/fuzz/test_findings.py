"""What the fuzzers have found, outside the codec."""

import json

import pytest

from quotad.importers.prices.files import PriceFileError, parse_prices


@pytest.mark.parametrize(("character", "escaped"), [("\ud800", r"\ud800"), ("\x1b", r"\x1b")], ids=["half", "escape"])
def test_a_key_from_a_price_file_stays_text_in_a_note(character, escaped):
    model = {"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": 1, "output_cost_per_token": 1}
    notes = parse_prices(json.dumps({"a": model, "b": model | {f"odd{character}cost_per_query": 1}}).encode()).notes
    assert any(f"odd{escaped}cost" in note for note in notes)
    assert all(note.isprintable() for note in notes)


def test_a_key_from_a_price_file_stays_text_in_an_error():
    model = {"litellm_provider": "openai", "mode": "chat", "input_cost_pe\ud800token": -1}
    with pytest.raises(PriceFileError, match=r"input_cost_pe\\ud800token: -1 is negative"):
        parse_prices(json.dumps({"a": model}).encode())
