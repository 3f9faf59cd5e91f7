"""How the default book is made of two tables, and what an older sidecar or store gets of a newer book."""

from datetime import UTC, datetime

import pytest

from quotad.pricing import PriceBook, Usage, schema
from quotad.pricing.older_format import in_format_1
from quotad.pricing.schema import Model, Rule
from quotad.refusals import Refused
from scripts.default_prices.genai import Entry
from scripts.refresh_default_prices import Correction, build

NOW = datetime(2027, 1, 2, tzinfo=UTC)
OURS = Model(prices={"input": "2", "audio_input": "4", "output": "8"})


def built(theirs, *corrections):
    models, faults = build([Entry("openai", ["m"], OURS)], {"m": theirs}, list(corrections), NOW)
    return models["m"], faults


def priority(**prices):
    return (Rule(service_tier="priority", prices=prices),)


def test_a_tier_that_one_table_has_is_kept_for_every_kind():
    model, faults = built(Model(prices={"input": "2", "output": "8"}, rules=priority(input="3", output="16")))
    assert (model.rules, faults) == (priority(input="3", audio_input="6", output="16"), [])


def test_a_difference_fails_until_a_correction_settles_it():
    theirs = Model(prices={"input": "1", "output": "4"}, rules=priority(input="2", output="8"))
    assert built(theirs)[1] == ["m: input (standard): 2 or 1", "m: output (standard): 8 or 4"]
    fix = Correction("m", "a rise", "a page", follow="genai-prices", kinds=["input", "output"])
    model, faults = built(theirs, fix)
    assert (model.rules, faults) == (priority(input="4", audio_input="8", output="16"), [])
    assert built(OURS, fix)[1] == ["no longer needed: a rise"]


def test_an_older_sidecar_prices_a_model_rightly_or_not_at_all():
    models = {"old": OURS, "new-1": Model(prices={"characters": "1"}), "same": Model(alias="new-1"), "new-*": OURS}
    document = in_format_1(schema.encode(schema.Table(groups=schema.DEFAULT_GROUP, models=models)))
    book = PriceBook.from_document(document)
    assert (b'"format":1' in document, book.price("old", Usage(input_tokens=5))) == (True, 5)
    for name in ("new-1", "same"):
        with pytest.raises(Refused, match="unknown model"):
            book.price(name, Usage(input_tokens=5))
