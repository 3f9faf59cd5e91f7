"""Decides which price book the daemon starts with, so that neither the file nor a live change undoes the other."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from quotad.admin import prices
from quotad.admin.actor import Actor
from quotad.daemon.settings import StartError
from quotad.importers.prices.editing import with_file
from quotad.importers.prices.files import Exchange, PriceFile, PriceFileError, default_file, price_file
from quotad.importers.prices.syncing import DEFAULTS_NOTE
from quotad.journal.v1 import journal_pb2
from quotad.pricing import changes, schema
from quotad.pricing.checks import encode_checked
from quotad.v1.admin_pb2 import GetPricesRequest, SetPricesRequest

log = logging.getLogger(__name__)

LAST_LOADED = "price_file"


def load_starting_prices(actor: Actor, file: PriceFile | None, into: Exchange | None = None) -> None:
    """The first prices set the ledger's currency: that of `into`, or else the one that the file states, or dollars."""
    into, book = into or Exchange(), actor.state.book
    if book and into.code not in ("", book.currency.code):
        raise StartError(f"the ledger is in {book.currency.code} for good, and --currency says {into.code}")
    try:
        if file and file.stated.sized and actor.ledger.journal_format < 2:
            file = _without_sizes(file)
        if book and file:
            _merge_file(actor, price_file(file.stated, replace(into, code=book.currency.code)))
        elif file:
            _set_prices(actor, file.document, "--prices", file.draft.form)
            _remember(actor, file.document)
        elif not book:
            _set_prices(actor, default_file(into).document, DEFAULTS_NOTE, "")
    except PriceFileError as error:
        raise StartError(f"{'the price file' if file else 'the default price book'}: {error}") from None


def _without_sizes(file: PriceFile) -> PriceFile:
    """Format 1 has no rules on options, and a file that a store could load before must not stop its daemon."""
    stated = file.stated
    log.warning("%s get prices by size only after `quotad store upgrade`", ", ".join(sorted(stated.sized)))
    models = stated.models | {name: schema.Model(prices=stated.models[name].prices) for name in stated.sized}
    return price_file(replace(stated, models=models), Exchange(file.draft.currency, (), file.draft.rates))


def _merge_file(actor: Actor, file: PriceFile) -> None:
    """Applies what has changed in the file since it was last loaded. The first file's base is the default book."""
    if LAST_LOADED in actor.state.settings:
        last = actor.state.settings[LAST_LOADED].price_file
    else:
        last = journal_pb2.PriceFile(document=_document(actor, 1), version=1)
    base = schema.decode_table(last.document)
    wanted = with_file(base, file.draft, keep_others=False)
    live = schema.decode_table(_document(actor, prices.current_version(actor)))
    if wanted == base:
        if live != base:
            log.info("the price file is unchanged, so the changes made to the running daemon's prices stand")
        return
    try:
        merged = changes.merge(base, live, wanted, _versions_between(actor, last.version))
        document = encode_checked(merged)
    except (changes.Conflict, ValueError) as error:
        raise StartError(
            f"the price file conflicts with changes made to the running daemon's prices: {error}. "
            "Start without --prices. Then `quotad prices import FILE` keeps the file's prices, "
            "and `quotad prices export FILE` keeps the daemon's."
        ) from None
    made = changes.differences(live, merged)
    log.info("the price file has changed: %s", changes.summary(made))
    for change in [change for change in made if change.tenfold][:20]:
        log.warning("a price of %s %s moves tenfold or more", change.section, change.name)
    _set_prices(actor, document, "--prices", file.draft.form)
    _remember(actor, schema.encode(wanted))


def _versions_between(actor: Actor, first: int) -> Iterator[schema.Table]:
    for version in range(first, prices.current_version(actor)):
        yield schema.decode_table(_document(actor, version))


def _document(actor: Actor, version: int) -> bytes:
    return prices.get_prices(actor, GetPricesRequest(version=version)).document


def _set_prices(actor: Actor, document: bytes, note: str, source: str) -> None:
    request = SetPricesRequest(document=document, base_version=prices.current_version(actor), note=note, source=source)
    prices.set_prices(actor, request)


def _remember(actor: Actor, document: bytes) -> None:
    loaded = journal_pb2.PriceFile(document=document, version=prices.current_version(actor))
    actor.emit([journal_pb2.Record(setting=journal_pb2.Setting(key=LAST_LOADED, price_file=loaded))])
