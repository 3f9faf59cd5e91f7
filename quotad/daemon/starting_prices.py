"""Decides which price book the daemon starts with, so that neither the file nor a live change undoes the other."""

import logging
from collections.abc import Iterator

from quotad.daemon.settings import StartError
from quotad.journal.v1 import journal_pb2
from quotad.ledger.admin import prices
from quotad.ledger.admin.session import Session
from quotad.pricing import changes, schema
from quotad.pricing.checks import encode_checked
from quotad.pricing.defaults import default_document
from quotad.pricing.editing import with_file
from quotad.pricing.files import PriceFile
from quotad.v1.admin_pb2 import GetPricesRequest, SetPricesRequest

log = logging.getLogger(__name__)

LAST_LOADED = "price_file"


def load_starting_prices(session: Session, file: PriceFile | None) -> None:
    if prices.current_version(session) and file:
        _merge_file(session, file)
    elif file:
        _set_prices(session, file.document, "--prices")
        _remember(session, file.document)
    elif not prices.current_version(session):
        _set_prices(session, default_document(), "the default prices")


def _merge_file(session: Session, file: PriceFile) -> None:
    """Applies what has changed in the file since it was last loaded. The first file's base is the default book."""
    if LAST_LOADED in session.state.settings:
        last = session.state.settings[LAST_LOADED].price_file
    else:
        last = journal_pb2.PriceFile(document=_document(session, 1), version=1)
    base = schema.decode_table(last.document)
    wanted = with_file(base, file.draft, keep_others=False)
    live = schema.decode_table(_document(session, prices.current_version(session)))
    if wanted == base:
        if live != base:
            log.info("the price file is unchanged, so the changes made to the running daemon's prices stand")
        return
    try:
        merged = changes.merge(base, live, wanted, _versions_between(session, last.version))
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
    _set_prices(session, document, "--prices")
    _remember(session, schema.encode(wanted))


def _versions_between(session: Session, first: int) -> Iterator[schema.Table]:
    for version in range(first, prices.current_version(session)):
        yield schema.decode_table(_document(session, version))


def _document(session: Session, version: int) -> bytes:
    return prices.get_prices(session, GetPricesRequest(version=version)).document


def _set_prices(session: Session, document: bytes, note: str) -> None:
    request = SetPricesRequest(document=document, base_version=prices.current_version(session), note=note)
    prices.set_prices(session, request)


def _remember(session: Session, document: bytes) -> None:
    loaded = journal_pb2.PriceFile(document=document, version=prices.current_version(session))
    session.emit([journal_pb2.Record(setting=journal_pb2.Setting(key=LAST_LOADED, price_file=loaded))])
