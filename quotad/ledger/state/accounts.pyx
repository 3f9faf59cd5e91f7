"""An account, and what it inherits from those above it."""

cimport cython

from quotad.codec.memory cimport literal, text_of, to_str
from quotad.pricing.patterns cimport matches


@cython.final
@cython.no_gc
cdef class Account(Entry):
    @property
    def wallet(self):
        return wallet_of(self)

    @property
    def balance(self):
        return balance_of(self)

    @property
    def group(self):
        return to_str(group_of(self))

    def within(self, Account top):
        return is_within(self, top)

    def path(self):
        """The account, then each one above it."""
        return [self] if self.parent is None else [self, *self.parent.path()]


cdef Text group_of(Account account) noexcept:
    while account is not None:
        if account.rules.group:
            return text_of(account.rules.group)
        account = account.parent
    return literal("default")


cdef Tariff tariff_for(Account account, Book book, Text model, Text group):
    """The prices that an account pays, or None. With no account, the list prices."""
    cdef bytes ratio = negotiated_ratio(account, model)
    if ratio is None:
        # The customer's group is that of the account that pays. A key's own group only says which it uses.
        ratio = b"" if account is None else book.ratio_for_groups(group_of(payer_of(account)), group)
    return book.tariff(model, group, text_of(ratio))


cdef inline Account payer_of(Account account):
    while account.borrows or not account.has_wallet:
        account = account.parent
    return account


cdef bytes negotiated_ratio(Account account, Text model):
    while account is not None:
        if account.rules.ratios is not None:
            for pattern, ratio in account.rules.ratios:
                if matches(text_of(<bytes>pattern), model):
                    return ratio
        account = account.parent
    return None
