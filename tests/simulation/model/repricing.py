"""Reprice: corrections to charges that were made at a wrong price."""

from dataclasses import replace

from tests.simulation.model.prices import Refusal, refuse_if


def reprice(books, request):
    refuse_if(UNKNOWN_PRICE_VERSION=not 0 < request.price_version <= len(books.price_books))
    return {"repricings": [{"refunded_quota": _correct(books, request, id)} for id in request.receipt_ids]}


def _correct(books, request, receipt_id):
    receipt = books.receipts.get(receipt_id)
    owed = _owed(books, receipt, request.price_version) if receipt and receipt.terms else 0
    if not owed:
        return 0
    wallet = receipt.account.wallet
    if not (wallet.can_gain(owed) if owed > 0 else request.allow_charges and wallet.can_lose(-owed)):
        return 0
    if request.apply:
        receipt.corrections[request.price_version] = owed
        if owed > 0:
            books.give_back(receipt, owed)
        else:
            books.take(wallet, -owed)
            receipt.note_refund(owed)
    return owed


def _owed(books, receipt, version):
    """Refunds count towards a lower price. A higher one takes only the rise, and nothing of a charge refunded whole."""
    if version <= max(receipt.corrections, default=0):
        return 0
    if receipt.terms.model not in books.price_books[version - 1]["models"]:
        return 0
    try:
        right = books.cost(replace(receipt.terms, version=version), receipt.usage)
    except Refusal:
        return 0
    price, paid = receipt.quota - sum(receipt.corrections.values()), receipt.quota - sum(receipt.refunds)
    if right < price:
        return max(0, paid - right)
    return 0 if paid == 0 < price else price - right
