from quotad.codec.messages cimport (
    ChargeRequest,
    ChargeResponse,
    CommitRequest,
    CommitResponse,
    ReleaseRequest,
    ReleaseResponse,
)
from quotad.ledger.ledger cimport Ledger

cdef bint commit(Ledger ledger, const CommitRequest* request, CommitResponse* response) except -1
cdef bint release(Ledger ledger, const ReleaseRequest* request, ReleaseResponse* response) except -1
cdef bint charge(Ledger ledger, const ChargeRequest* request, ChargeResponse* response) except -1
