"""The prices that quotad starts with when it is given none. scripts/refresh_default_prices.py writes them."""

import functools
from pathlib import Path

import msgspec

from quotad.pricing import schema

PATH = Path(__file__).with_name("default_prices.json")
EXAMPLE_GROUPS = {"default": "1", "discount": "0.8", "relay": "0.3", "trial": "0.1"}
# Dollars per thousand calls, for a book whose source has no tool prices of its own.
TOOL_PRICES = {
    "web_search": "10",
    "web_search_preview": "10",
    "web_search_preview:gpt-4o*": "25",
    "web_search_preview:gpt-4.1*": "25",
    "file_search": "2.5",
    "google_search": "14",
    "image_generation": "150",
}


class DefaultPrices(msgspec.Struct, forbid_unknown_fields=True):
    credit: str
    date: str
    models: dict[str, schema.Model]


@functools.cache
def default_prices() -> DefaultPrices:
    return msgspec.json.decode(PATH.read_bytes(), type=DefaultPrices)


def default_document() -> bytes:
    return schema.encode(schema.Table(groups=EXAMPLE_GROUPS, tools=TOOL_PRICES, models=default_prices().models))
