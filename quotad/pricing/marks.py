"""The words for what is unusual about a charge."""

import functools
from collections.abc import Iterable

from quotad.journal.v1.journal_pb2 import Mark

NAMES = {number: name.removeprefix("MARK_").lower() for name, number in Mark.items() if number}


def mark_names(marks: int, unbilled_fields: Iterable[str] = ()) -> list[str]:
    """`marks` is a sum of Mark values. Each unbilled field gets a mark of its own."""
    return [*_named(marks), *(f"unbilled:{field}" for field in sorted(unbilled_fields))]


@functools.cache
def _named(marks: int) -> tuple[str, ...]:
    return tuple(name for number, name in NAMES.items() if marks & number and name != "unbilled")
