"""How two price books differ, and how two sets of changes to one book combine."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from quotad.pricing import schema
from quotad.pricing.decimals import plain, product
from quotad.pricing.schema import PRICE_KINDS, Channel, Model, Numbers, Table
from quotad.pricing.tiers import conditions, stated_prices, tiers_of

Value = TypeVar("Value")
# A section and a name. A group-for-group ratio has two names.
Entry = tuple[str, ...]
Key = TypeVar("Key", str, Entry)


class Move(NamedTuple):
    """One price or ratio. None is where there was none, or will be none."""

    what: str
    old: str | None
    new: str | None

    @property
    def is_number(self) -> bool:
        return self.what.rpartition(" ")[2] not in ("alias", "stated_cost")

    @property
    def tenfold(self) -> bool:
        """To or from zero counts too."""
        if self.old is None or self.new is None or not self.is_number:
            return False
        low, high = sorted((Decimal(self.old), Decimal(self.new)))
        return high >= product(low, 10)


class Change(NamedTuple):
    # "group", "tool", "rate", "model" or "channel".
    section: str
    name: str
    # "added", "removed" or "changed".
    action: str
    moves: list[Move]

    @property
    def tenfold(self) -> bool:
        return any(move.tenfold for move in self.moves)


class Conflict(Exception):
    """Both sides changed the same entries, and differently."""

    def __init__(self, entries: list[str]) -> None:
        super().__init__(", ".join(entries[:20]) + (f" and {len(entries) - 20} more" if len(entries) > 20 else ""))


def differences(old: Table, new: Table) -> list[Change]:
    changes = [
        *_number_changes("group", "ratio", old.groups, new.groups),
        *_number_changes("group", "ratio", _named_pairs(old), _named_pairs(new)),
        *_number_changes("tool", "price", old.tools, new.tools),
        *_number_changes("rate", "worth", old.rates, new.rates),
    ]
    for name in _changed_keys(old.models, new.models):
        if name in old.models and name in new.models:
            moves = list(_model_moves(_Prices(old, name), _Prices(new, name)))
        else:
            moves = _opening_moves(new.models[name]) if name in new.models else []
        changes.append(Change("model", name, _action(old.models.get(name), new.models.get(name)), moves))
    for name in _changed_keys(old.channels, new.channels):
        before, after = old.channels.get(name), new.channels.get(name)
        moves = list(_channel_moves(old, before or Channel(), after or Channel()))
        changes.append(Change("channel", name, _action(before, after), moves))
    return changes


def _channel_moves(table: Table, old: Channel[Model], new: Channel[Model]) -> Iterator[Move]:
    if old.cost_ratio != new.cost_ratio:
        yield Move("cost_ratio", old.cost_ratio or None, new.cost_ratio or None)
    if old.stated_cost != new.stated_cost:
        yield Move("stated_cost", None, str(new.stated_cost).lower())
    for change in differences(schema.purchase_book(table, old), schema.purchase_book(table, new)):
        for move in change.moves or [Move("prices", None, None)] * (change.action == "removed"):
            yield move._replace(what=f"{change.name} {move.what}")


def model_moves(old: Model, new: Model) -> Iterator[Move]:
    """Of two models that are not aliases."""
    return _model_moves(*(_Prices(Table(groups={}, models={"": model}), "") for model in (old, new)))


def summary(changes: list[Change]) -> str:
    counts = Counter((change.section, change.action) for change in changes)
    words = [f"{count:,} {section}{'s' * (count > 1)} {action}" for (section, action), count in sorted(counts.items())]
    tenfold = sum(change.tenfold for change in changes)
    warning = f"; {tenfold:,} with a price that moves TENFOLD or more" if tenfold else ""
    return (", ".join(words) or "No change") + warning + "."


def merge(base: Table, ours: Table, theirs: Table, our_past: Iterable[Table] = ()) -> Table:
    """Takes each model, group, tool, rate and channel from whichever side changed it. Raises Conflict.

    `our_past` is the books that led from `base` to `ours`. Changing an entry and putting it back counts.
    """
    before, merged, wanted = _entries(base), _entries(ours), _entries(theirs)
    pending = [key for key in _changed_keys(before, wanted) if merged.get(key) != wanted.get(key)]
    contested: set[Entry] = set()
    for book in itertools.chain([ours], our_past if pending else ()):
        entries = _entries(book)
        contested.update(key for key in pending if entries.get(key) != before.get(key))
    conflicts = [f"{section} {' using '.join(map(repr, names))}" for section, *names in sorted(contested)]
    table = _table(merged | {key: wanted.get(key) for key in pending}, ours.currency)
    for name, model in table.models.items():
        if model.alias and (model.alias not in table.models or table.models[model.alias].alias):
            conflicts.append(f"model {model.alias!r} (which {name!r} is an alias of)")
    if conflicts:
        raise Conflict(conflicts)
    return table


def _entries(table: Table) -> dict[Entry, Any]:
    sections = _sections(table)
    entries: dict[Entry, Any] = {("group", *pair): ratio for pair, ratio in _pairs(table).items()}
    entries.update(((section, name), value) for section, named in sections.items() for name, value in named.items())
    return entries


def _sections(table: Table) -> dict[str, dict[str, Any]]:
    return {name: getattr(table, f"{name}s") for name in ("group", "tool", "model", "rate", "channel")}


def _table(entries: dict[Entry, Any], currency: str) -> Table:
    table = Table(groups={}, models={}, currency=currency)
    sections = _sections(table)
    for (section, *owners, name), value in entries.items():
        if value is not None:
            (table.group_for_group.setdefault(owners[0], {}) if owners else sections[section])[name] = value
    return table


class _Prices:
    """Every price of one entry, by label, with an alias followed."""

    def __init__(self, table: Table, name: str) -> None:
        entry = table.models[name]
        model = table.models[entry.alias] if entry.alias else entry
        self.alias = entry.alias or None
        self.effective: Numbers = {f"tools.{tool}": price for tool, price in model.tools.items()}
        self.effective |= model.bounds
        # Without the ones that only follow another by fallback.
        self.stated = list(self.effective)
        for tier in reversed(tiers_of(model)):
            suffix = f" ({words})" if (words := conditions(tier.rule)) else ""
            self.effective |= {kind + suffix: plain(price) for kind, price in tier.prices.items()}
            stated = tier.rule.prices or stated_prices(model)
            self.stated += [kind + suffix for kind in PRICE_KINDS if kind in stated]


def _model_moves(old: _Prices, new: _Prices) -> Iterator[Move]:
    if old.alias != new.alias:
        yield Move("alias", old.alias, new.alias)
    for label in dict.fromkeys(new.stated + old.stated):
        if old.effective.get(label) != new.effective.get(label):
            yield Move(label, old.effective.get(label), new.effective.get(label))


def _opening_moves(model: Model) -> list[Move]:
    """A new model's standard prices."""
    if model.alias:
        return [Move("alias", None, model.alias)]
    prices = stated_prices(model)
    return [Move(kind, None, plain(prices[kind])) for kind in PRICE_KINDS if kind in prices]


def _number_changes(section: str, what: str, old: Numbers, new: Numbers) -> Iterator[Change]:
    for name in _changed_keys(old, new):
        yield Change(section, name, _action(old.get(name), new.get(name)), [Move(what, old.get(name), new.get(name))])


def _changed_keys(old: Mapping[Key, Value], new: Mapping[Key, Value]) -> list[Key]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def _action(old: object, new: object) -> str:
    return "added" if old is None else "removed" if new is None else "changed"


def group_ratios(table: Table | schema.Outline) -> Numbers:
    return table.groups | _named_pairs(table)


def _pairs(table: Table | schema.Outline) -> dict[tuple[str, str], str]:
    return {(own, used): ratio for own, ratios in table.group_for_group.items() for used, ratio in ratios.items()}


def _named_pairs(table: Table | schema.Outline) -> Numbers:
    return {f"{used} for accounts of {own}": ratio for (own, used), ratio in _pairs(table).items()}
