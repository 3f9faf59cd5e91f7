"""Decides which price book the daemon starts with."""

from quotad.ledger.admin import prices
from quotad.ledger.admin.session import Session
from quotad.pricing.defaults import default_document
from quotad.pricing.files import PriceFile
from quotad.v1.admin_pb2 import SetPricesRequest


def load_starting_prices(session: Session, file: PriceFile | None) -> None:
    if file is None and session.state.book is not None:
        return
    document, note = (file.document, "--prices") if file else (default_document(), "the default prices")
    prices.set_prices(
        session, SetPricesRequest(document=document, base_version=prices.current_version(session), note=note)
    )
