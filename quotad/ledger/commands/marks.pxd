from libc.stdint cimport int64_t, uint32_t

from quotad.codec.memory cimport Text
from quotad.codec.messages cimport Receipt, Usage
from quotad.ledger.ledger cimport Ledger
from quotad.pricing.book cimport Tariff

# The marks that follow from a usage that the tariff has priced.
cdef uint32_t marks_of(Tariff tariff, const Usage* usage, int64_t time_ms) except? 0
# Fills `names` from the arena, and returns how many there are. `usage` may be NULL.
cdef size_t name_marks(Ledger ledger, uint32_t marks, const Usage* usage, Text** names) except? 0
# After a receipt: counts its marks, and raises an alert for each unbilled field that is new.
cdef int report_marks(Ledger ledger, const Receipt* receipt) except -1
