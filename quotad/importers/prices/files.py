"""Reads a price file in any form that quotad knows."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quotad.currency import Exchange
from quotad.importers.prices import litellm, newapi_forms, newapi_table, onehub, own_form
from quotad.importers.prices.converting import converted, default_tools
from quotad.importers.prices.draft import Draft, PriceFileError, numbers, parse_json, reject_unknown
from quotad.pricing import checks, schema
from quotad.pricing.defaults import EXAMPLE_GROUPS, TOOL_PRICES, default_prices

__all__ = ["Exchange", "PriceFile", "PriceFileError", "parse_prices", "read_prices"]

MAX_FILE_BYTES = 32 << 20
_BLANK = r"(?:\s|//.*+)*+"
_JSON_START = re.compile(rf"{_BLANK}(\[{_BLANK})?\{{")
# People who edit JSON leave comments and trailing commas in it. Strings are matched so as to be kept whole.
_HAND_EDITS = re.compile(rf"""("(?:[^"\\]++|\\.)*+"?)|//.*|,(?={_BLANK}[}}\]])""")


@dataclass(frozen=True)
class PriceFile:
    document: bytes
    # What the file held, model by model, and what it did not speak of.
    draft: Draft
    # The same, before it was converted.
    stated: Draft

    @property
    def notes(self) -> list[str]:
        """Lines to log: the models left out, the ratios filled in, and what the form lacks."""
        return self.draft.notes(in_full=False)


def read_prices(path: str | Path, into: Exchange | None = None) -> PriceFile:
    """Raises PriceFileError, which names the file and the place in it."""
    with _naming(path):
        return parse_prices(read_file(Path(path)), into)


def read_maps(maps: Sequence[tuple[str, Path]], into: Exchange | None = None) -> PriceFile:
    """Reads files that are each one of new-api's options, such as ModelRatio, with nothing to say which."""
    reject_unknown((kind for kind, _ in maps), newapi_forms.MAP_KINDS, "the kind")
    options = {}
    for kind, path in maps:
        with _naming(path):
            if kind in options:
                raise PriceFileError(f"another file is {kind} too")
            options[kind] = numbers(_json_of(_text_of(read_file(path))), kind)
    with _naming(maps[0][1]):
        return _with_prices(newapi_forms.read(options), into)


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, PriceFileError) as error:
        raise PriceFileError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_file(path: Path) -> bytes:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def parse_prices(data: bytes, into: Exchange | None = None) -> PriceFile:
    return _with_prices(_read_draft(_text_of(data)), into)


def _text_of(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise PriceFileError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError as error:
        raise PriceFileError(f"save the file as UTF-8: {error}") from None


def _json_of(text: str) -> Any:
    return parse_json(_HAND_EDITS.sub(r"\1", text))


def _with_prices(draft: Draft, into: Exchange | None) -> PriceFile:
    if not (draft.models or draft.groups or draft.channels):
        raise PriceFileError("; ".join(["the file has no prices", *draft.notes(in_full=False)]))
    return price_file(draft, into or Exchange())


def default_file(into: Exchange) -> PriceFile:
    draft = Draft("the default prices", default_prices().models, EXAMPLE_GROUPS, tools=TOOL_PRICES)
    return price_file(draft, into)


def price_file(stated: Draft, into: Exchange) -> PriceFile:
    draft = converted(stated, into)
    table = schema.Table(
        groups=schema.DEFAULT_GROUP | (draft.groups or {}),
        group_for_group=draft.group_for_group or {},
        tools=default_tools(draft) if draft.tools is None else draft.tools,
        models=draft.models,
        currency=draft.currency,
        rates=draft.rates,
        channels=draft.channels or {},
    )
    try:
        return PriceFile(checks.encode_checked(table), draft, stated)
    except ValueError as error:
        raise PriceFileError(str(error)) from None


def _read_draft(text: str) -> Draft:
    if not _JSON_START.match(text):
        rows = newapi_table.rows_of(text)
        return own_form.read(text) if rows is None else newapi_forms.read_table(rows)
    content = _json_of(text)
    if isinstance(content, list):
        content = {"data": content}
    if "models" in content and "data" not in content:
        return own_form.read_content(content)
    if onehub.recognises(content):
        return onehub.read(content)
    return litellm.read(content) if litellm.recognises(content) else newapi_forms.read(content)
