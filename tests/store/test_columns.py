"""Columns give back any bytes exactly."""

import random

import pytest

from quotad.store.columns import join, split


def varint(number, padding=0):
    digits = [number >> shift & 0x7F for shift in range(0, max(1, number.bit_length()), 7)] + [0] * padding
    return bytes([*(digit | 0x80 for digit in digits[:-1]), digits[-1]])


def message(chance, depth=0):
    """Whole at its top level. What it holds may be too deep, cut short, or have lengths in a longer form."""
    fields = []
    for _ in range(chance.randrange(4 if depth < 2 else 3)):
        kind = chance.choice([0, 1, 2, 2, 2, 2, 5] if depth < 12 else [0])
        value = varint(chance.getrandbits(chance.randrange(65)), chance.randrange(2))
        if kind == 2:
            held = (
                message(chance, depth + 1)
                if chance.random() < 0.8
                else chance.randbytes(chance.choice([3, 127, 17_000]))
            )
            held = held[: -1 if chance.random() < 0.1 else None]
            value = varint(len(held), bool(depth) and chance.random() < 0.1) + held
        elif kind:
            value = chance.randbytes(8 if kind == 1 else 4)
        fields.append(varint(chance.choice([1, 15, 16, 2**28]) << 3 | kind) + value)
    return b"".join(fields)


def test_any_messages_come_back():
    for seed in range(300):
        chance = random.Random(seed)
        messages = [message(chance) for _ in range(5)]
        assert join(split(messages)) == messages, seed


def test_what_is_not_a_message_or_not_its_columns_is_refused():
    with pytest.raises(ValueError, match="not a protobuf message"):
        split([b"\x0a\x05ab"])
    columns = split([b"\x0a\x02\x08\x01\x12\x03\xff\xff\xff"])
    for index in (index for index, column in enumerate(columns) if column):
        with pytest.raises(ValueError, match=r"damaged|cut short"):
            join([*columns[:index], columns[index][:-1], *columns[index + 1 :]])
