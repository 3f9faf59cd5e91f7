from quotad.codec.messages cimport GetBalanceRequest, GetBalanceResponse
from quotad.ledger.ledger cimport Ledger

cdef bint get_balance(Ledger ledger, const GetBalanceRequest* request, GetBalanceResponse* response) except -1
