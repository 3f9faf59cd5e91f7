"""A price book on its way in from a file, and the checked readers of that file's values."""

import difflib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any

from quotad.currency import DOLLARS
from quotad.pricing.checks import check_model
from quotad.pricing.decimals import bounded_text, parse_ratio
from quotad.pricing.schema import Channel, Model, Numbers

MAX_NESTING = 32
_NAMES_IN_A_NOTE = 8


class PriceFileError(ValueError):
    """A price file that cannot be used. The message names the place."""

    def __str__(self) -> str:
        return _escaped(super().__str__())


class Inexpressible(Exception):
    """A model whose price a book cannot hold exactly. The message is the reason."""


@dataclass
class Draft:
    form: str
    models: dict[str, Model] = field(default_factory=dict)
    # None where the file does not speak of them.
    groups: Numbers | None = None
    group_for_group: dict[str, Numbers] | None = None
    tools: Numbers | None = None
    channels: dict[str, Channel[Model]] | None = None
    # Empty for the ledger's own.
    currency: str = DOLLARS
    # Of the entries that state their own, by their keys in the file: ("channels", NAME, "models", NAME).
    currencies: dict[tuple[str, ...], str] = field(default_factory=dict)
    rates: dict[str, str] = field(default_factory=dict)
    # The models whose rules are not the file's, but the factors for size in its gateway's code.
    sized: set[str] = field(default_factory=set)
    # {model: reason}
    left_out: dict[str, str] = field(default_factory=dict)
    # {what the operator should know: the models that it concerns}
    remarks: dict[str, list[str]] = field(default_factory=dict)

    def add(self, name: str, model: Model) -> None:
        self.models[name] = checked(name, model, f"model {quoted(name)}")

    def remark(self, text: str, *models: str) -> None:
        self.remarks.setdefault(text, []).extend(models)

    def notes(self, *, in_full: bool) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            reasons.setdefault(f"left out, because {reason}", []).append(name)
        return [_note(text, names, in_full) for text, names in (reasons | self.remarks).items()]


def checked(name: str, model: Model, place: str) -> Model:
    try:
        check_model(name, model)
    except ValueError as error:
        raise PriceFileError(f"{place}: {error}") from None
    return model


def _note(text: str, names: list[str], in_full: bool) -> str:
    text = _escaped(text)
    if not names:
        return text
    shown = names if in_full else names[:_NAMES_IN_A_NOTE]
    more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    listed = ", ".join(name if name.isprintable() else quoted(name) for name in shown)
    return f"{len(names)} model{'s' * (len(names) != 1)} {text}: {listed}{more}"


def _escaped(text: str) -> str:
    """For a sentence that may hold a key from the file."""
    return text if text.isprintable() else repr(text)[1:-1]


def quoted(value: object) -> str:
    """Someone's text, short and safe to print."""
    text = repr(value) if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= 120 else text[:117] + "..."


class _Repeating(dict[str, Any]):
    """An object that has a key twice. It is an error only once its place is known."""

    repeated: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(pairs)
    if len(unique) == len(pairs):
        return unique
    marked, seen = _Repeating(unique), set()
    for key, _ in pairs:
        if key in seen:
            marked.repeated = key
        seen.add(key)
    return marked


def parse_json(text: str, place: str = "") -> Any:
    """Numbers come back as Decimals, digit for digit."""
    prefix = f"{place}: " if place else ""
    try:
        value = json.loads(
            text, parse_float=Decimal, parse_int=Decimal, parse_constant=Decimal, object_pairs_hook=_object
        )
    except json.JSONDecodeError as error:
        raise PriceFileError(f"{prefix}line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}") from None
    except RecursionError:
        raise PriceFileError(f"{prefix}nested over {MAX_NESTING} deep") from None
    except InvalidOperation:
        raise PriceFileError(f"{prefix}a number's exponent is out of range") from None
    check_structure(value, (place,) if place else ())
    return value


def check_structure(value: Any, path: tuple[str, ...] = ()) -> None:
    if len(path) > MAX_NESTING:
        raise PriceFileError(f"{quoted(path[0])}: nested over {MAX_NESTING} deep")
    if isinstance(value, _Repeating):
        raise PriceFileError(": ".join(map(quoted, (*path, value.repeated))) + " is repeated")
    children: Iterable[tuple[Any, Any]] = ()
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value, 1)
    for key, child in children:
        if type(child) is not Decimal and isinstance(child, (dict, list)):
            check_structure(child, (*path, str(key)))


def number(value: Any, place: str) -> str:
    """A ratio or price, written as a number or as a decimal in quotes."""
    try:
        if isinstance(value, str):
            return parse_ratio(value.strip())
        if isinstance(value, Decimal | int) and not isinstance(value, bool):
            return bounded_text(Decimal(value))
        raise ValueError(f"{quoted(value)} is not a number")
    except ValueError as error:
        raise PriceFileError(f"{place}: {error}") from None


def mapping(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise PriceFileError(f"{place}: expected names and their values, not {quoted(value)}")
    return value


def numbers(value: Any, place: str) -> Numbers:
    return {name: number(item, f"{place}: {quoted(name)}") for name, item in mapping(value, place).items()}


def reject_unknown(keys: Iterable[str], known: Collection[str], what: str) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key[:100], known, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"Expected one of {', '.join(known)}."
            raise PriceFileError(f"{what} {quoted(key)} is unknown. {advice}")
