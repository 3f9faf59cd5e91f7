from libc.stdint cimport int64_t

from quotad.ledger.ledger cimport Ledger

cdef int notice_jump(Ledger ledger) except -1
cpdef int64_t trusted_now_ms(Ledger ledger) except? -1
