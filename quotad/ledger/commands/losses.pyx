"""The alert for a charge below its cost. It is all that the ledger does with costs."""

from quotad.codec.memory cimport to_str
from quotad.codec.messages cimport ALERT_KIND_SOLD_BELOW_COST, Terms, decode_Record
from quotad.pricing.book cimport Book
from quotad.pricing.costs cimport Cost, find_cost

import weakref

from quotad.ledger.commands.marks import first_alerts

cdef enum:
    # Callers choose the names of models, so this bounds the alerts that they can raise.
    MAX_ALERTS_PER_VERSION = 100

# For each book, the sales that have had their alert, so that a run of losses is not slow.
cdef object alerted = weakref.WeakKeyDictionary()


cdef int alert_on_loss(Ledger ledger, const Receipt* receipt) except -1:
    cdef const Terms* terms = receipt.terms
    if terms == NULL:
        return 0
    cdef Book book = ledger.state.book
    if book.version != terms.price_version:
        book = ledger.book_at(terms.price_version)
    cdef Cost cost
    if not find_cost(book, receipt.channel, terms.model, receipt.usage, ledger.now_ms - receipt.age_ms, &cost):
        return 0
    # Both are rounded, or selling at cost would be a loss half of the time.
    if cost.rounded_quota <= receipt.quota:
        return 0
    sale = (to_str(terms.model), to_str(receipt.channel), to_str(terms.group))
    cdef set sales = alerted.setdefault(book, set())
    if sale not in sales and len(sales) < MAX_ALERTS_PER_VERSION:
        sales.add(sale)
        detail = 'model "{}" on channel "{}", in group "{}"'.format(*sale) + f", at price version {book.version}"
        for record in first_alerts(ledger.state, ALERT_KIND_SOLD_BELOW_COST, [detail], MAX_ALERTS_PER_VERSION, True):
            ledger.emit(decode_Record(ledger.arena.keep(record.SerializeToString()), ledger.arena))
    return 0
