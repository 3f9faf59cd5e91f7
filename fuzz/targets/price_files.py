"""A price file is refused with a cause, or gives a book that the daemon accepts and can price from."""

import contextlib
import json

from fuzz.scene import PRICES
from quotad.importers.prices.files import PriceFileError, parse_prices
from quotad.pricing.api import PriceBook
from quotad.pricing.kinds import INPUT_KINDS, OUTPUT_KINDS
from quotad.refusals import Refused
from quotad.v1.usage_pb2 import Usage

USAGES = [
    Usage(input_tokens=1000, cache_read_tokens=30, output_tokens=200, tool_calls={"web_search": 1}),
    Usage(**{f"{kind}_tokens": 2**62 for kind in (*INPUT_KINDS, *OUTPUT_KINDS)}),
]
VALUES = ["1e400", "-1", "1e-400", "null", "true", "[]", "{}", '""', "NaN", "inf", "1e-13", "9" * 30, "\\ud800"]
VALUES += ["\\u001b"]
WORDS = [word.encode() for word in (*VALUES, *INPUT_KINDS, *OUTPUT_KINDS, "hours", "weekdays", "time_zone", "tier")]
FORMS = [
    {"ModelRatio": {"a": 1.5, "b*": 0}, "CompletionRatio": {"a": 2}, "ModelPrice": {"c": 0.1}, "GroupRatio": {"g": 1}},
    {
        "data": [
            {"key": "ModelRatio", "value": '{"a": 1}'},
            {"key": "GroupGroupRatio", "value": '{"g": {"default": 2}}'},
        ]
    },
    {"data": {"model_ratio": {"a": 1}, "cache_ratio": {"a": 0.1}, "completion_ratio": {"a": 3}}, "success": True},
    {"data": [{"model_name": "a", "quota_type": 0, "model_ratio": 1, "completion_ratio": 2}], "group_ratio": {"g": 1}},
    {
        "models": {
            "a": {"input": 1, "output": 2, "rules": [{"context_above": 5, "input": 2, "output": 3}]},
            "b": {"alias": "a"},
        }
    },
    {
        "a": {
            "litellm_provider": "openai",
            "mode": "chat",
            "input_cost_per_token": 1e-6,
            "output_cost_per_token": 2e-6,
            "input_cost_per_token_above_200k_tokens": 3e-6,
            "cache_read_input_token_cost": 1e-7,
            "input_cost_per_token_batches": 5e-7,
            "search_context_cost_per_query": {"search_context_size_medium": 0.01},
        },
        "b": {"litellm_provider": "x", "tiered_pricing": [{"range": [0, 9], "input_cost_per_token": 1e-6}]},
    },
]


def seeds():
    return [PRICES, *(json.dumps(form).encode() for form in FORMS)]


def check(data):
    """Returns whether the file was accepted."""
    try:
        file = parse_prices(data)
    except PriceFileError as error:
        assert str(error).isprintable(), ascii(error)
        return False
    book = PriceBook.from_document(file.document)
    assert all(note.isprintable() for note in file.notes), file.notes
    for model in list(file.draft.models)[:4]:
        for usage in USAGES:
            with contextlib.suppress(Refused):
                assert book.price(model, usage) >= 0
                book.itemise(model, usage)
    return True
