"""Versions of the price book."""

from quotad.admin.actor import Actor
from quotad.admin.checks import check_reason
from quotad.admin.descriptions import timestamp
from quotad.currency import DOLLARS
from quotad.journal.v1.journal_pb2 import PricesSet, Record, Setting, StoredPriceVersion
from quotad.ledger.commands.marks import first_alerts
from quotad.paging import read_page
from quotad.pricing.schema import decode_outline
from quotad.refusals import Refused, invalid
from quotad.v1 import admin_pb2
from quotad.v1.account_pb2 import ALERT_KIND_PRICE_HELD_BACK
from quotad.v1.currency_pb2 import GetCurrencyRequest, GetCurrencyResponse
from quotad.v1.price_version_pb2 import PriceVersion

MAX_HELD_BACK = 100


def current_version(actor: Actor) -> int:
    return actor.state.book.version if actor.state.book else 0


def set_prices(actor: Actor, request: admin_pb2.SetPricesRequest) -> admin_pb2.SetPricesResponse:
    """The document must have passed `pricing.check_document`."""
    if len(request.held_back) > MAX_HELD_BACK:
        raise invalid(f"held_back has {len(request.held_back)} entries, and {MAX_HELD_BACK} at most")
    for text in (request.note, request.source, *request.held_back):
        check_reason(text)
    version = current_version(actor)
    if actor.state.book is None or request.document != actor.state.book.document:
        if request.base_version != version:
            raise Refused("PRICES_CHANGED", f"the prices are at version {version} now, not {request.base_version}")
        _check_fits(actor, request.document)
        version += 1
        now = timestamp(actor.ledger.now_ms)
        described = PriceVersion(
            version=version, create_time=now, actor=actor.name, note=request.note, source=request.source
        )
        stored = StoredPriceVersion(version=described, sequence=actor.state.sequence + 1)
        actor.emit(
            [
                Record(prices_set=PricesSet(version=version, document=request.document)),
                Record(setting=Setting(key=f"prices/{version}", price_version=stored)),
            ]
        )
    actor.emit(first_alerts(actor.state, ALERT_KIND_PRICE_HELD_BACK, request.held_back, 2 * MAX_HELD_BACK, True))
    return admin_pb2.SetPricesResponse(version=_described(actor, version))


def _check_fits(actor: Actor, document: bytes) -> None:
    """The first version sets the ledger's currency for good."""
    outline, book = decode_outline(document), actor.state.book
    if book and outline.currency != book.currency.code:
        raise invalid(f"the prices are in {outline.currency}, and the ledger is in {book.currency.code}")
    actor.ledger.require_format(outline.format, "A price book with these terms")


def get_currency(actor: Actor, request: GetCurrencyRequest) -> GetCurrencyResponse:
    assert actor.state.book
    currency = actor.state.book.currency
    rates = {code: rate for code, rate in currency.rates.items() if code == DOLLARS or not actor.scope}
    return GetCurrencyResponse(currency=currency.code, rates=rates)


def get_prices(actor: Actor, request: admin_pb2.GetPricesRequest) -> admin_pb2.GetPricesResponse:
    book = actor.ledger.book_at(request.version or current_version(actor))
    if book is None:
        raise Refused("UNKNOWN_PRICE_VERSION", f"unknown price version {request.version}")
    document = book.public_document if actor.scope else book.document
    return admin_pb2.GetPricesResponse(version=_described(actor, book.version), document=document)


def list_price_versions(
    actor: Actor, request: admin_pb2.ListPriceVersionsRequest
) -> admin_pb2.ListPriceVersionsResponse:
    size, newest = read_page(request.page_size, request.page_token)
    newest = min(newest or current_version(actor), current_version(actor))
    rest = max(0, newest - size)
    return admin_pb2.ListPriceVersionsResponse(
        versions=[_described(actor, version) for version in range(newest, rest, -1)],
        next_page_token=str(rest) if rest else "",
    )


def _described(actor: Actor, version: int) -> PriceVersion:
    """Who set the prices, and why, is not a confined token's business."""
    described = actor.state.settings[f"prices/{version}"].price_version.version
    return PriceVersion(version=version, create_time=described.create_time) if actor.scope else described
