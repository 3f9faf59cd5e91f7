"""Price books for tests, from the text of a price file."""

import json

from quotad.importers.prices.files import parse_prices
from quotad.pricing import PriceBook


def read(content):
    """`content` is a file's text, or a dict to write as JSON."""
    return parse_prices((content if isinstance(content, str) else json.dumps(content)).encode())


def book_of(content):
    return PriceBook.from_document(read(content).document)
