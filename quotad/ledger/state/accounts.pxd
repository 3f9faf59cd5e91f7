cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from quotad.codec.memory cimport Text, text_at
from quotad.ledger.containers.table cimport Entry
from quotad.ledger.state.budgets cimport Meter
from quotad.ledger.state.grants cimport Grants
from quotad.ledger.state.rates cimport RateWindow
from quotad.ledger.state.rules cimport Rules
from quotad.pricing.book cimport Book, Tariff


cdef extern from *:
    ctypedef bint Flag "unsigned char"


# It runs on past the end of its account. Read it with `name_of`.
cdef struct Name:
    uint8_t last  # The index of its last byte.
    char[7] start


@cython.no_gc
cdef class Named(Entry):
    pass


# There may be millions, so every byte counts. Make one with `new_account`.
@cython.final
@cython.no_gc
cdef class Account(Named):
    cdef readonly Account parent
    cdef readonly Rules rules
    cdef readonly Meter meters
    cdef readonly RateWindow rate_window
    cdef readonly int64_t created_ms
    # The wallet, if it has one. `plain` is the credit outside grants, and is negative in debt.
    cdef readonly int64_t plain
    cdef readonly int64_t held
    cdef readonly Grants grants
    cdef readonly int64_t used_bytes  # As a tenant.
    cdef readonly uint32_t number
    cdef readonly uint32_t open_reservations  # Its own and those beneath it.
    cdef readonly uint32_t tenant  # The one that made it, or 0 if it belongs to its wallet.
    cdef readonly Flag has_wallet, test
    cdef readonly Flag borrows  # At a sidecar: its wallet holds only leases of one above it.
    cdef Name name  # It must be last.


cdef Account new_account(Text name)
cdef Text group_of(Account account) noexcept
cdef Tariff tariff_for(Account account, Book book, Text model, Text group)


cdef inline Text name_of(Account account) noexcept:
    return text_at(account.name.start, <size_t>account.name.last + 1)


cdef inline Account wallet_of(Account account):
    while not account.has_wallet:
        account = account.parent
    return account


cdef inline int64_t balance_of(Account wallet) noexcept:
    return wallet.plain if wallet.grants is None else wallet.plain + wallet.grants.remaining


cdef inline bint is_within(Account account, Account top) noexcept:
    """Whether `account` is `top` or beneath it. Everything is within None."""
    if top is None:
        return True
    while account is not None and account is not top:
        account = account.parent
    return account is not None
