"""Turns a fuzzer's bytes into choices and into messages, so that a small mutation is a small, well-formed change."""

import random
from collections.abc import Mapping, Sequence
from typing import TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

Item = TypeVar("Item")

EDGES = (-1, 127, 128, 1000, 10**6, 10**9, 2**31 - 1, 2**31, 2**32, 10**15, 2**53, 2**62, 2**63 - 1, -(2**63))
TEXTS = ("a", "*", "é", "\U0001f600", "\0", " ", "x" * 127, "x" * 128, "x" * 257, "{}", "")
MAX_DEPTH = 5


class Choices:
    """Once the bytes run out, every choice is the first."""

    def __init__(self, data: bytes, texts: Mapping[str, Sequence[str]] | None = None) -> None:
        """`texts` has likely values for string and bytes fields, by the field's name."""
        self._data, self._at, self._texts = data, 0, texts or {}

    def take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]

    def rest(self) -> bytes:
        return self.take(len(self._data))

    def below(self, limit: int) -> int:
        return int.from_bytes(self.take(1)) % limit

    def pick(self, items: Sequence[Item]) -> Item:
        return items[self.below(len(items))]

    def fill(self, message: Message, depth: int = 0) -> Message:
        for field in message.DESCRIPTOR.fields:
            odds = 7 if field.name in self._texts else 3
            if self.below(8) < 8 - odds or (field.message_type and depth == MAX_DEPTH):
                continue
            value = getattr(message, field.name)
            if field.is_repeated:
                for _ in range(1 + self.below(3)):
                    self._add(field, value, depth)
            elif field.message_type:
                self.fill(value, depth + 1).SetInParent()
            else:
                setattr(message, field.name, self._scalar(field, field.name))
        return message

    def _add(self, field, container, depth: int) -> None:
        kind = field.message_type
        if kind is None:
            container.append(self._scalar(field, field.name))
        elif not kind.GetOptions().map_entry:
            self.fill(container.add(), depth + 1)
        elif kind.fields_by_name["value"].message_type:
            self.fill(container[self._text(field.name)], depth + 1)
        else:
            container[self._text(field.name)] = self._scalar(kind.fields_by_name["value"], "value")

    def _text(self, name: str) -> str:
        likely = self._texts.get(name)
        return self.pick(likely if likely and self.below(16) < 15 else TEXTS)

    def _scalar(self, field: FieldDescriptor, name: str) -> object:
        if field.type == field.TYPE_STRING:
            return self._text(name)
        if field.type == field.TYPE_BYTES:
            likely = self._texts.get(name)
            return self.pick(likely) if likely and self.below(4) else self.take(self.below(8))
        if field.type == field.TYPE_BOOL:
            return True
        if field.enum_type:
            return self.below(len(field.enum_type.values) + 1)
        number = self.below(256)
        number = number if number < 224 else EDGES[number % len(EDGES)]
        bits = 32 if field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_UINT32) else 64
        least = 0 if field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64) else -(2 ** (bits - 1))
        return (number - least) % 2**bits + least


# Between the steps of one input. Unlike a length, it stays right when the fuzzer inserts or deletes bytes.
SEPARATOR = b"\xfe\xfe"


def random_steps(seed: int, count: int, size: int) -> bytes:
    chance = random.Random(seed)
    return SEPARATOR.join(chance.randbytes(size) for _ in range(count))
