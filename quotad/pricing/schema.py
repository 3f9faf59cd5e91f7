"""A price book as data, and its stored form: the document, compact JSON with sorted keys.

Every number is canonical decimal text (see `decimals.parse_ratio`), so equal books give equal bytes.
"""

from typing import Generic, Literal, TypeVar

import msgspec

from quotad.currency import DOLLARS, Currency
from quotad.pricing.kinds import TOKEN_KINDS

# A document states the lowest format that has all its terms, so that older releases read whatever they can.
FORMATS = (1, 2)

# Each of these covers any tokens that have no price.
UNIT_KINDS = ("per_call", "per_second", "per_megapixel")
PRICE_KINDS = (*TOKEN_KINDS, "characters", *UNIT_KINDS)
BOUND_KINDS = ("minimum_charge", "minimum_seconds", "pixel_step")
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
    # Days in `zone`, as "2027-01-01" or "2027-02-05..2027-02-12".
    dates: tuple[str, ...] = ()
    # Counts that must be above zero: kinds of token, "characters" or "pixels".
    uses: tuple[str, ...] = ()
    # Entries that Usage.options must have, with their values in lower case.
    options: dict[str, str] = {}
    prices: Numbers


class Model(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Another entry's alias, or ratios and prices. Where both speak of one kind of token, the price wins."""

    alias: str = ""
    ratios: Numbers = {}
    # Dollars per million tokens or characters, and per call, second or megapixel.
    prices: Numbers = {}
    # The first that matches applies.
    rules: tuple[Rule, ...] = ()
    # Dollars per thousand calls, ahead of the book's.
    tools: Numbers = {}
    # The least dollars of a request and the least seconds of a call, and what an image's pixels are rounded up to.
    bounds: Numbers = {}


Entry = TypeVar("Entry", Model, msgspec.Raw)


class Channel(msgspec.Struct, Generic[Entry], frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Where requests are bought, and at what prices."""

    # Of the book's price, for a model or tool that has none of its own here.
    cost_ratio: str = ""
    # Whether a cost that the provider states comes before all these.
    stated_cost: bool = False
    tools: Numbers = {}
    models: dict[str, Entry] = {}


class Contents(msgspec.Struct, Generic[Entry], forbid_unknown_fields=True, kw_only=True):
    format: int = FORMATS[0]
    groups: Numbers
    # {account's group: {group used: ratio}}
    group_for_group: dict[str, Numbers] = {}
    # Dollars per thousand calls, keyed "tool" or "tool:model pattern".
    tools: Numbers = {}
    # A name with a `*` is a pattern.
    models: dict[str, Entry]
    # Every price is in the ledger's currency, whatever it is called here. A rate is one unit of another, in that.
    currency: str = DOLLARS
    rates: Numbers = {}
    channels: dict[str, Channel[Entry]] = {}


Table = Contents[Model]
Outline = Contents[msgspec.Raw]
RawChannel = Channel[msgspec.Raw]
# The sections that format 1 lacks. A document leaves them out while they are as here.
_LATER_SECTIONS = {"currency": DOLLARS, "rates": {}, "channels": {}}

_encoder = msgspec.json.Encoder(order="sorted")
_table_decoder = msgspec.json.Decoder(Table)
_outline_decoder = msgspec.json.Decoder(Outline)
decode_model = msgspec.json.Decoder(Model).decode


def encode(value: Table | Model) -> bytes:
    if isinstance(value, Contents):
        return encode_outline(msgspec.structs.replace(value, format=format_of(value)))
    return _encoder.encode(value)


def encode_outline(outline: Contents[Entry]) -> bytes:
    sections = msgspec.structs.asdict(outline).items()
    return _encoder.encode({name: section for name, section in sections if section != _LATER_SECTIONS.get(name)})


def decode_table(document: bytes) -> Table:
    """Its format is left at the default, so that tables compare by their prices."""
    return msgspec.structs.replace(_of_known_format(_table_decoder.decode(document)), format=FORMATS[0])


def decode_outline(document: bytes) -> Outline:
    """Leaves each model unread, which makes it quick."""
    return _of_known_format(_outline_decoder.decode(document))


def format_of(table: Table) -> int:
    return max([format_of_sections(table), *map(format_of_model, table.models.values())])


def format_of_sections(contents: Contents[Entry]) -> int:
    return 2 if any(getattr(contents, name) != unused for name, unused in _LATER_SECTIONS.items()) else 1


def format_of_model(model: Model) -> int:
    priced = (model.prices, *(rule.prices for rule in model.rules))
    new_prices = any("characters" in prices or "per_megapixel" in prices for prices in priced)
    new_conditions = any(rule.dates or rule.uses or rule.options for rule in model.rules)
    return 2 if model.bounds or new_prices or new_conditions else 1


def currency_of(contents: Contents[Entry]) -> Currency:
    return Currency(contents.currency, contents.rates)


def purchase_book(contents: Contents[Entry], channel: Channel[Entry]) -> Contents[Entry]:
    """A channel's own prices, as a book."""
    own = {"tools": channel.tools, "models": channel.models}
    return msgspec.structs.replace(contents, groups=DEFAULT_GROUP, group_for_group={}, channels={}, **own)


def without_costs(outline: Outline) -> Outline:
    """What a sidecar or a confined token may see. The dollar's rate stays, since selling prices depend on it."""
    rates = {code: rate for code, rate in outline.rates.items() if code == DOLLARS}
    return msgspec.structs.replace(outline, channels={}, rates=rates)


def _of_known_format(contents: Contents[Entry]) -> Contents[Entry]:
    if contents.format not in FORMATS:
        raise ValueError(f"the price book is in format {contents.format}, and this quotad reads up to {FORMATS[-1]}")
    return contents
