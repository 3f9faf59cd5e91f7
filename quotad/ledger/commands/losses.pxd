from quotad.codec.messages cimport Receipt
from quotad.ledger.ledger cimport Ledger


# For a receipt with a channel that has just been emitted. A sidecar's book has no channels, so it raises none.
cdef int alert_on_loss(Ledger ledger, const Receipt* receipt) except -1
