"""Price books for tests, from the text of a price file."""

import json

from quotad.pricing import PriceBook
from quotad.pricing.files import parse_prices


def read(content):
    """`content` is a file's text, or a dict to write as JSON."""
    return parse_prices((content if isinstance(content, str) else json.dumps(content)).encode())


def book_of(content):
    return PriceBook.from_document(read(content).document)
