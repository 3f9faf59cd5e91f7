"""Reads one level of a JSON object, and refuses one that an upstream could read in another way."""

import functools
import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

from quotad.metering.rejections import Rejection

Value = TypeVar("Value")

MOST_FIELDS = 1000
MOST_COMMAS = 500_000
LARGEST_COUNT = 2**31 - 1
_HALF_PAIR = re.compile(rb"\\u[dD][89abAB]..(?!\\u[dD][c-fC-F])")  # As in text that was cut inside an emoji.


class _Name:
    """Equal only to itself, so that a dict keeps every repeat of a name."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class _NameMaker:
    made = 0

    def __call__(self, kind: type, text: Any) -> _Name:
        self.made += 1
        if self.made > MOST_FIELDS:
            raise Rejection(f"an object has more than {MOST_FIELDS} fields")
        return _Name(text)


def folded(name: str) -> str:
    """Go matches names in any case, and protobuf's JSON with or without underscores."""
    return name.casefold().replace("_", "").replace("-", "")


class JsonObject:
    """Values stay as their bytes until they are asked for."""

    def __init__(self, json: bytes | msgspec.Raw, what: str = "the body", any_spelling: bool = False) -> None:
        try:
            pairs = msgspec.json.decode(json, type=dict[_Name, msgspec.Raw], dec_hook=_NameMaker())
        except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
            cause = "it has half of a surrogate pair" if _HALF_PAIR.search(memoryview(json)) else error
            raise Rejection(f"{what} is not a JSON object: {cause}") from None
        self._any_spelling = any_spelling
        self._values: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        for name, value in pairs.items():
            if (key := folded(name.text)) in self._names:
                raise Rejection(f"{what} has {name.text[:64]!r} twice")
            self._names[key], self._values[name.text] = name.text, value

    def get(self, name: str, kind: type[Value]) -> Value | None:
        raw = self.raw(name)
        try:
            return None if raw is None else msgspec.json.decode(raw, type=kind)
        except (msgspec.MsgspecError, UnicodeError) as error:
            raise Rejection(f"{name} cannot be read: {error}") from None

    def raw(self, name: str) -> msgspec.Raw | None:
        """None for a null too."""
        spelt = self._names.get(_folded_known(name))
        if spelt is None:
            return None
        if spelt != name and not (self._any_spelling and spelt == _snake_case(name)):
            raise Rejection(f"{spelt[:64]!r} must be spelt {name}")
        value: msgspec.Raw = self._values[spelt]
        return None if value == _NULL else value

    def count(self, name: str) -> int | None:
        value = self.get(name, int)
        if value is not None and not 0 < value <= LARGEST_COUNT:
            raise Rejection(f"{name} must be a whole number from 1 to {LARGEST_COUNT}")
        return value

    def length(self, name: str) -> int:
        """Of a list. Its commas bound the work of reading it."""
        if bytes(self.raw(name) or b"").count(b",") > MOST_COMMAS:
            raise Rejection(f"{name} is too long a list")
        return len(self.get(name, list[msgspec.Raw]) or ())

    def child(self, name: str) -> "JsonObject":
        return JsonObject(self.raw(name) or b"{}", name, self._any_spelling)

    def set(self, name: str, value: "int | JsonObject") -> None:
        encoded = value.encoded() if isinstance(value, JsonObject) else msgspec.json.encode(value)
        self._values[self._names.setdefault(_folded_known(name), name)] = msgspec.Raw(encoded)

    def joined(self, leaving_out: Collection[str]) -> bytes:
        """The other fields' values, without the space between their tokens."""
        values = [value for name, value in self._values.items() if name not in leaving_out]
        return msgspec.json.format(msgspec.json.encode(values), indent=-1)

    def encoded(self) -> bytes:
        return msgspec.json.encode(self._values)


_NULL = msgspec.Raw(b"null")
_folded_known = functools.cache(folded)


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)
