cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t, uint32_t

from quotad.codec.memory cimport Text
from quotad.ledger.containers.numbers cimport clamped, int128
from quotad.ledger.containers.siphash cimport Digest
from quotad.ledger.containers.table cimport Entry, Table

cdef enum:
    SESSION_BYTES = 112  # With its buckets.


# Its key and `more_key` are 96 bits of a keyed hash of the account and the id.
@cython.final
@cython.no_gc
cdef class Session(Entry):
    cdef uint32_t more_key
    cdef uint32_t tenant
    cdef uint32_t open_holds
    cdef uint32_t expired_holds  # That nobody has settled.
    cdef int64_t limit, spent, held
    cdef int64_t idle_since_ms  # In steady time.
    cdef PyObject* older
    cdef PyObject* newer


cdef struct SessionStanding:
    Text id
    int64_t limit, spent, held


cdef struct IdleLine:
    PyObject* oldest
    PyObject* newest


@cython.final
cdef class Sessions:
    cdef Table table
    cdef IdleLine idle[2]  # Those with no open hold. The second has those with an expired one.

    cdef Session find(self, Digest id)
    cdef Session add(self, Digest id, uint32_t tenant)
    cdef void wake(self, Session session) noexcept
    cdef void rest(self, Session session, int64_t now_ms) noexcept
    cdef int64_t count_idle(self, bint with_expired, int64_t since_ms, int64_t most) noexcept
    cdef Session forget_oldest(self, bint with_expired)
    cdef list in_order(self)


cdef inline int64_t left_of(int64_t limit, int64_t spent, int64_t held) noexcept:
    return INT64_MAX if limit == INT64_MAX else clamped(<int128>limit - spent - held)


cdef inline int64_t within_session(int64_t available, Session session) noexcept:
    return available if session is None else min(available, left_of(session.limit, session.spent, session.held))
