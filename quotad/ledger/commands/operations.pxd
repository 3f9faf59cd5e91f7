from quotad.codec.memory cimport Buffer
from quotad.codec.messages cimport (
    BatchRequest,
    GetLedgerResponse,
    Operation,
    QuoteRequest,
    QuoteResponse,
    Result,
)
from quotad.ledger.ledger cimport Ledger

ctypedef bint (*MustPause)() noexcept

cdef bint run(Ledger ledger, const Operation* operation, Result* result) except -1
cdef bint run_here(Ledger ledger, const Operation* operation, Result* result) except -1
cdef Py_ssize_t run_batch(
    Ledger ledger, const BatchRequest* batch, size_t first, MustPause must_pause, Buffer out
) except -2
cdef bint quote(Ledger ledger, const QuoteRequest* request, QuoteResponse* response) except -1
cdef bint get_ledger(Ledger ledger, GetLedgerResponse* response) except -1
