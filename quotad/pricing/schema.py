"""A price book as data, and its stored form: the document, compact JSON with sorted keys.

Every number is canonical decimal text (see `decimals.parse_ratio`), so equal books give equal bytes.
"""

from typing import Generic, Literal, TypeVar

import msgspec

from quotad.pricing.kinds import TOKEN_KINDS

FORMAT = 1

PRICE_KINDS = (*TOKEN_KINDS, "per_call", "per_second")
RATIO_KINDS = ("model", "completion", "cache", "create_cache", "image", "image_output", "audio", "audio_completion")
# Indexed by the numbers of ServiceTier.
SERVICE_TIERS = ("standard", "priority", "flex", "batch", "ultrafast")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

Numbers = dict[str, str]
# Every book has this group, at this ratio unless it says otherwise.
DEFAULT_GROUP = {"default": "1"}


class Rule(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """Prices that replace a model's own when every condition that is set holds."""

    name: str = ""
    service_tier: Literal["standard", "priority", "flex", "batch", "ultrafast"] | None = None
    # The context is all the input, cache included; the output is all the output. Both leave out `uncounted` kinds.
    context_above: int | None = None
    context_up_to: int | None = None
    output_above: int | None = None
    output_up_to: int | None = None
    uncounted: tuple[str, ...] = ()
    # Spans such as "22:00-06:00", and the weekdays on which the request itself falls, both in `zone`.
    hours: tuple[str, ...] = ()
    weekdays: tuple[str, ...] = ()
    zone: str = "UTC"
    # An instant, as "2027-02-01T08:00:00Z".
    since: str = ""
    prices: Numbers


class Model(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Another entry's alias, or ratios and prices. Where both speak of one kind of token, the price wins."""

    alias: str = ""
    ratios: Numbers = {}
    # Dollars per million tokens, per call and per second.
    prices: Numbers = {}
    # The first that matches applies.
    rules: tuple[Rule, ...] = ()
    # Dollars per thousand calls, ahead of the book's.
    tools: Numbers = {}


Entry = TypeVar("Entry", Model, msgspec.Raw)


class Contents(msgspec.Struct, Generic[Entry], forbid_unknown_fields=True, kw_only=True):
    format: int = FORMAT
    groups: Numbers
    # {account's group: {group used: ratio}}
    group_for_group: dict[str, Numbers] = {}
    # Dollars per thousand calls, keyed "tool" or "tool:model pattern".
    tools: Numbers = {}
    # A name with a `*` is a pattern.
    models: dict[str, Entry]


Table = Contents[Model]

_encoder = msgspec.json.Encoder(order="sorted")
_table_decoder = msgspec.json.Decoder(Table)
_outline_decoder = msgspec.json.Decoder(Contents[msgspec.Raw])
decode_model = msgspec.json.Decoder(Model).decode


def encode(value: Table | Contents[msgspec.Raw] | Model) -> bytes:
    return _encoder.encode(value)


def decode_table(document: bytes) -> Table:
    return _of_this_format(_table_decoder.decode(document))


def decode_outline(document: bytes) -> Contents[msgspec.Raw]:
    """Leaves each model unread, which makes it quick."""
    return _of_this_format(_outline_decoder.decode(document))


def _of_this_format(contents: Contents[Entry]) -> Contents[Entry]:
    if contents.format != FORMAT:
        raise ValueError(f"the price book is in format {contents.format}, and this quotad reads format {FORMAT}")
    return contents
