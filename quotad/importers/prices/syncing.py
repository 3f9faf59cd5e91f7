"""Which of a source's prices may be taken with nobody watching."""

from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from quotad.importers.prices import own_form
from quotad.importers.prices.draft import Draft
from quotad.pricing import schema
from quotad.pricing.catalogue import Catalogue
from quotad.pricing.changes import Move, model_moves
from quotad.pricing.decimals import plain, product
from quotad.pricing.schema import Model, Table
from quotad.pricing.tiers import tiers_of
from quotad.v1.price_version_pb2 import PriceVersion

DEFAULTS_NOTE = "the default prices"
# The PriceVersion.source of a sync that changed nothing set by hand.
SYNCED = "sync"


class Plan(NamedTuple):
    table: Table
    # The models that differ from the source, and stay as they are.
    kept: list[str]
    held_back: dict[str, Move]


def source_of(draft: Draft, path: Path) -> str:
    """The PriceVersion.source of an import. An export that is edited and imported is not to be synced over."""
    return f"{draft.form}, from {path.resolve()}" if draft.form == own_form.FORM else draft.form


def set_by_hand(
    versions: Iterable[PriceVersion], document_of: Callable[[int], bytes], sources: Collection[str]
) -> set[str]:
    """The names that were last changed or removed other than by the defaults, a sync or one of `sources`."""
    names: set[str] = set()
    latest: dict[int, dict[str, object]] = {0: {}}

    def models_at(version: int) -> dict[str, object]:
        return latest[version] if version in latest else dict(schema.decode_outline(document_of(version)).models)

    for version in sorted(versions, key=lambda version: version.version):
        copied = version.source in sources or (version.version, version.note) == (1, DEFAULTS_NOTE)
        if version.source != SYNCED and (names or not copied):
            before, after = models_at(version.version - 1), models_at(version.version)
            latest = {version.version: after}
            changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
            names = names - changed if copied else names | changed
    return names


def plan(table: Table, draft: Draft, by_hand: Collection[str], factor: Decimal, taken: Collection[str]) -> Plan:
    """Each alias in the source becomes a copy, so that it cannot follow a model that is kept or held back."""
    catalogue, result = Catalogue(schema.encode(table)), Plan(replace(table, models=dict(table.models)), [], {})
    for name, entry in draft.models.items():
        model, current = draft.models.get(entry.alias, entry), catalogue.find(name)
        if current:  # Few tables list every tool's fee.
            model = replace(model, tools=current.model.tools | model.tools)
        if current and current.model == model:
            continue
        if name in taken:
            result.table.models[name] = model
        elif name in by_hand or (current and (current.name in by_hand or catalogue.key_of(name) in by_hand)):
            result.kept.append(name)
        elif current and (move := _doubtful_move(current.model, model, factor)):
            result.held_back[name] = move
        else:
            result.table.models[name] = model
    _keep_aliases_as_they_were(table, result, [*result.kept, *result.held_back])
    return result


def _keep_aliases_as_they_were(table: Table, result: Plan, unchanged: list[str]) -> None:
    """An alias whose own change was turned down must not get it through its model."""
    for name in unchanged:
        target = table.models[name].alias if name in table.models else ""
        if target and result.table.models[target] != table.models[target]:
            result.table.models[name] = table.models[target]


def _doubtful_move(old: Model, new: Model, factor: Decimal) -> Move | None:
    """A price that goes away, or moves past the factor. A new rule's is measured from the model's nearest."""
    for move in model_moves(old, new):
        if move.new is None:
            return move
        kind, price = move.what.partition(" (")[0], Decimal(move.new)
        known = [Decimal(move.old)] if move.old else [t.prices[kind] for t in tiers_of(old) if kind in t.prices]
        if known and all(max(price, was) > product(min(price, was), factor) for was in known):
            return move._replace(old=plain(known[-1]))
    return None
