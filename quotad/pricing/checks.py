"""What makes a price book valid. Importers and the daemon apply the same checks."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

import msgspec

from quotad.constants import MAX_NAME_BYTES
from quotad.currency import DOLLARS, Currency, currency_code
from quotad.pricing import schema
from quotad.pricing.decimals import parse_ratio
from quotad.pricing.kinds import TOKEN_KINDS
from quotad.pricing.schema import Contents, Entry, Model, Numbers, Rule
from quotad.pricing.tiers import conditions, schedule_of, stated_prices
from quotad.refusals import Refused
from quotad.times import time_zone

MAX_DOCUMENT_BYTES = 16 << 20
MAX_MODELS = 50_000
MAX_PATTERNS = 2_000
MAX_GROUPS = 10_000
MAX_TOOLS = 1_000
MAX_CHANNELS = 10_000
MAX_RATES = 200
MAX_RULES = 64
MAX_HOUR_SPANS = 48
MAX_DATES = 400
MAX_OPTIONS = 8
_MAX_BOUND = 10**9
_USABLE = (*(kind for kind in TOKEN_KINDS if kind != "output"), "characters", "pixels")
_MAX_TOKEN_BOUND = 10**15


def check_document(document: bytes) -> Iterator[None]:
    """Validates an untrusted document, yielding after each small step. Raises Refused."""
    try:
        yield from _check_document(document)
    except (ValueError, RecursionError) as error:
        raise Refused("INVALID_FIELD", f"invalid price book: {error}") from None


def _check_document(document: bytes) -> Iterator[None]:
    _check_count(len(document), MAX_DOCUMENT_BYTES, "bytes")
    outline = schema.decode_outline(document)
    yield
    yield from check_sections(outline)
    if schema.format_of_sections(outline) > outline.format:
        raise ValueError(f"it has sections that format {outline.format} lacks")
    yield from _check_models(outline)
    for name, channel in outline.channels.items():
        with _within_channel(name):
            yield from _check_models(schema.purchase_book(outline, channel))
    if schema.encode_outline(outline) != document:
        raise ValueError("it is not in canonical form")


def _check_models(outline: schema.Outline) -> Iterator[None]:
    aliases = {}
    for index, (name, raw) in enumerate(outline.models.items()):
        try:
            model = schema.decode_model(raw)
            check_model(name, model)
            if schema.encode(model) != bytes(raw):
                raise ValueError("it is not in canonical form")
            if schema.format_of_model(model) > outline.format:
                raise ValueError(f"it has terms that format {outline.format} lacks")
        except ValueError as error:
            raise ValueError(f"model {name[:MAX_NAME_BYTES]!r}: {error}") from None
        if model.alias:
            aliases[name] = model.alias
        if index % 16 == 0 or model.rules:
            yield
    check_aliases(aliases, outline.models)
    yield


@contextlib.contextmanager
def _within_channel(name: str) -> Iterator[None]:
    try:
        check_name(name)
        yield
    except ValueError as error:
        raise ValueError(f"channel {name[:MAX_NAME_BYTES]!r}: {error}") from None


def encode_checked(table: schema.Table) -> bytes:
    """The document of a table whose models have each passed `check_model`."""
    for _ in check_sections(table):
        pass
    check_aliases(_aliases_in(table.models), table.models)
    for name, channel in table.channels.items():
        with _within_channel(name):
            check_aliases(_aliases_in(channel.models), channel.models)
    document = schema.encode(table)
    _check_count(len(document), MAX_DOCUMENT_BYTES, "bytes")
    return document


def _aliases_in(models: Mapping[str, Model]) -> dict[str, str]:
    return {name: model.alias for name, model in models.items() if model.alias}


def check_sections(contents: Contents[Entry]) -> Iterator[None]:
    """Checks all but the models themselves. Like the functions below, raises ValueError."""
    yield from _check_prices(contents)
    _check_count(len(contents.rates), MAX_RATES, "rates")
    checked: Currency = Currency(currency_code(contents.currency)).with_rates(contents.rates.items())
    if checked != schema.currency_of(contents):
        raise ValueError("its currency or a rate is not in canonical form")
    _check_count(len(contents.channels), MAX_CHANNELS, "channels")
    for name, channel in contents.channels.items():
        with _within_channel(name):
            yield from _check_prices(schema.purchase_book(contents, channel))
            if channel.cost_ratio:
                _check_named_numbers("keys", {"cost_ratio": channel.cost_ratio})
            if channel.stated_cost and DOLLARS not in (checked.code, *checked.rates):
                raise ValueError(f"providers state costs in {DOLLARS}, which has no rate: give one with --rate")


def _check_prices(contents: Contents[Entry]) -> Iterator[None]:
    _check_count(len(contents.models), MAX_MODELS, "models")
    _check_count(sum("*" in name for name in contents.models), MAX_PATTERNS, "patterns")
    _check_count(len(contents.groups), MAX_GROUPS, "groups")
    pairs = sum(max(len(ratios), 1) for ratios in contents.group_for_group.values())
    _check_count(pairs, MAX_GROUPS, "group-for-group ratios")
    _check_count(len(contents.tools), MAX_TOOLS, "tools")
    if "default" not in contents.groups:
        raise ValueError("groups: there is no group 'default'")
    sections = [("groups", contents.groups), ("tools", contents.tools)]
    for account_group, ratios in contents.group_for_group.items():
        check_name(account_group)
        sections.append((f"group_for_group: {account_group!r}", ratios))
    for section, numbers in sections:
        for index, (name, number) in enumerate(numbers.items()):
            _check_named_numbers(section, {name: number})
            if index % 64 == 0:
                yield


def check_aliases(aliases: Mapping[str, str], names: Collection[str]) -> None:
    for name, target in aliases.items():
        if target not in names or target in aliases:
            fault = "is itself an alias" if target in names else "is not in the book"
            raise ValueError(f"model {name!r}: it is an alias of {target!r}, which {fault}")


def check_model(name: str, model: Model) -> None:
    check_name(name)
    if model.alias:
        if model != Model(alias=model.alias):
            raise ValueError("an alias has no prices of its own")
        return
    if not model.ratios and not model.prices:
        raise ValueError("it has no ratios, prices or alias")
    if model.ratios and "model" not in model.ratios:
        raise ValueError("it has ratios but no model ratio")
    _check_kinds("ratios", model.ratios, schema.RATIO_KINDS)
    _check_kinds("prices", model.prices, schema.PRICE_KINDS)
    _check_bounds(model.bounds)
    _check_count(len(model.tools), MAX_TOOLS, "tools")
    _check_named_numbers("tools", model.tools)
    _check_count(len(model.rules), MAX_RULES, "rules")
    for number, rule in enumerate(model.rules, 1):
        try:
            _check_rule(rule, model)
        except ValueError as error:
            raise ValueError(f"rule {number}: {error}") from None


def check_name(name: str) -> None:
    if not name or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"the name {name[:60]!r} is not 1 to {MAX_NAME_BYTES} bytes of printable text")


def _check_rule(rule: Rule, model: Model) -> None:
    if rule.name:
        check_name(rule.name)
    _check_kinds("prices", rule.prices, schema.PRICE_KINDS)
    # A price that stayed behind on the standard tier is a classic wrong charge, so a rule inherits none.
    needed = model.prices.keys() | (stated_prices(model).keys() & {"input", "output"})
    if missing := needed - rule.prices.keys():
        raise ValueError(f"it must give every price that the model gives, and lacks {', '.join(sorted(missing))}")
    for above, up_to in ((rule.context_above, rule.context_up_to), (rule.output_above, rule.output_up_to)):
        if any(bound is not None and not 0 <= bound <= _MAX_TOKEN_BOUND for bound in (above, up_to)):
            raise ValueError(f"a bound on tokens must be from 0 to {_MAX_TOKEN_BOUND}")
        if above is not None and up_to is not None and above >= up_to:
            raise ValueError(f"no count is above {above} and up to {up_to}")
    if unknown := set(rule.uncounted) - (set(TOKEN_KINDS) - {"input", "output"}):
        raise ValueError(f"uncounted: {min(unknown)!r} is not a kind of token that can be left out")
    _check_count(len(rule.hours), MAX_HOUR_SPANS, "spans of hours")
    _check_count(len(rule.weekdays), len(schema.WEEKDAYS), "weekdays")
    _check_count(len(rule.uncounted), len(TOKEN_KINDS), "uncounted kinds")
    _check_count(len(rule.dates), MAX_DATES, "dates")
    _check_count(len(rule.uses), len(_USABLE), "used kinds")
    _check_count(len(rule.options), MAX_OPTIONS, "options")
    if unknown := set(rule.uses) - set(_USABLE):
        raise ValueError(f"uses: {min(unknown)[:60]!r} is not one of {', '.join(_USABLE)}")
    for option, value in rule.options.items():
        check_name(option)
        check_name(value)
        if value.encode() != value.encode().lower():
            raise ValueError(f"options: {value!r} is not in lower case")
    time_zone(rule.zone)
    schedule_of(rule)
    if not conditions(msgspec.structs.replace(rule, uncounted=())):
        raise ValueError("it has no condition")


def _check_bounds(bounds: Numbers) -> None:
    _check_kinds("bounds", bounds, schema.BOUND_KINDS)
    for kind, places in (("minimum_seconds", 9), ("pixel_step", 0)):
        whole, _, fraction = bounds.get(kind, "0").partition(".")
        if int(whole) > _MAX_BOUND or len(fraction) > places:
            raise ValueError(f"{kind} must be at most {_MAX_BOUND:,}, with at most {places} decimal places")


def _check_kinds(section: str, numbers: Numbers, kinds: tuple[str, ...]) -> None:
    for kind, text in numbers.items():
        if kind not in kinds:
            raise ValueError(f"{section}: {kind[:60]!r} is not one of {', '.join(kinds)}")
        _check_number(section, kind, text)


def _check_named_numbers(section: str, numbers: Numbers) -> None:
    for name, text in numbers.items():
        check_name(name)
        _check_number(section, name, text)


def _check_number(section: str, key: str, text: str) -> None:
    try:
        if parse_ratio(text) != text:
            raise ValueError(f"{text!r} is not in canonical form")
    except ValueError as error:
        raise ValueError(f"{section}: {key!r}: {error}") from None


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"{count:,} {what} is over the limit of {limit:,}")
