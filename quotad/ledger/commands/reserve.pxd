from quotad.codec.messages cimport ExtendRequest, ExtendResponse, ReserveRequest, ReserveResponse
from quotad.ledger.ledger cimport Ledger

cdef bint reserve(Ledger ledger, const ReserveRequest* request, ReserveResponse* response) except -1
cdef bint extend(Ledger ledger, const ExtendRequest* request, ExtendResponse* response) except -1
