from libc.stdint cimport int64_t, uint32_t

from quotad.codec.memory cimport Text
from quotad.codec.messages cimport Duration, ProviderUsage, StringEntry, Terms, Usage
from quotad.ledger.ledger cimport Ledger
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.reservations cimport Reservation
from quotad.pricing.book cimport Book, Tariff

# Keeps equal bytes of different requests from having equal fingerprints.
cdef enum Verb:
    RESERVE = 1
    COMMIT = 2
    CHARGE = 3


cdef struct Priced:
    Terms terms
    int64_t quota


cdef bint check_name(Ledger ledger, const char* field, Text name, bint required) except -1
cdef bint check_tags(Ledger ledger, const StringEntry* tags, size_t count) except -1
cdef Text cut(Text text, uint32_t* marks) except *
cdef int cut_tags(Ledger ledger, StringEntry** tags, size_t* count, uint32_t* marks) except -1
cdef int64_t read_ttl_ms(Ledger ledger, const Duration* ttl) except -2
cdef Usage* read_usage(Ledger ledger, Usage* usage, const ProviderUsage* provided, uint32_t* marks) except? NULL
cdef Account find_account(Ledger ledger, Text name)
cdef Account find_or_create_account(Ledger ledger, Text name, Text model, Text group, const Usage* usage)
cdef Reservation find_reservation(Ledger ledger, Text id, int64_t* sequence)
cdef Tariff price(
    Ledger ledger,
    Book book,
    Account account,
    Text model,
    Text group,
    const Usage* usage,
    int64_t time_ms,
    Priced* priced,
)
cdef Tariff price_pinned(
    Ledger ledger, Reservation reservation, Text model, Text group, const Usage* usage, Priced* priced
)
cdef Tariff price_at(Ledger ledger, Tariff tariff, const Usage* usage, int64_t time_ms, Priced* priced)
cdef bint refuse_conflict(Ledger ledger, Account account, Text request_id) except -1
