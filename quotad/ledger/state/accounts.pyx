"""An account, and what it inherits from those above it."""

cimport cython
from cpython.mem cimport PyObject_Realloc
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.string cimport memcpy

from quotad.codec.memory cimport literal, text_of, to_bytes, to_str
from quotad.pricing.patterns cimport matches


@cython.no_gc
cdef class Named(Entry):
    """Gives Python an account's name as bytes. Cython sees the field, and so cannot borrow from a passing copy."""

    @property
    def name(self):
        return to_bytes(name_of(<Account?>self))


@cython.final
@cython.no_gc
cdef class Account(Named):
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


cdef Account new_account(Text name):
    """The name is in the same block of memory, which saves an object, and a cache miss on every call."""
    cdef Account account = Account.__new__(Account)
    cdef PyObject* block = <PyObject*>account
    cdef size_t name_offset = <char*>account.name.start - <char*>block
    if not 0 < name.size <= 256:
        raise RuntimeError(f"an account's name cannot have {name.size} bytes")
    Py_INCREF(account)
    account = None
    block = <PyObject*>PyObject_Realloc(block, name_offset + max(name.size, sizeof(Name) - 1))
    if block == NULL:
        raise MemoryError
    account = <Account>block
    Py_DECREF(account)
    account.name.last = name.size - 1
    memcpy(<char*>block + name_offset, name.data, name.size)
    return account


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
