"""Lets an operation be answered later: by another machine, or once a lease has moved.

A ledger with a Gate runs every operation through it. The gate decides the operation, or refuses it for now and leaves
an Errand. When the call has run, `follow` starts its errands, and gives the whole answer once they have finished.
"""

cimport cython
from libc.string cimport memset

from quotad.codec.memory cimport Buffer, Text, text_at, text_of, to_bytes
from quotad.codec.messages cimport Status, append_to_BatchRequest, append_to_BatchResponse, next_in_BatchResponse

from quotad.deferred import Deferred


@cython.final
cdef class Errand:
    def finish(self, bytes result not None):
        """Takes an encoded BatchResponse of one. Only the first answer counts."""
        cdef Call call = self.call
        if call is None:
            return
        self.call = None
        call.results[self.index] = result
        call.waiting -= 1
        if call.waiting == 0:
            call.deferred.give(b"".join(call.results))


@cython.final
cdef class Call:
    cdef list results
    cdef Py_ssize_t waiting
    cdef object deferred


cdef class Gate:
    def __init__(self, start_errand):
        self.start_errand = start_errand

    cdef bint run(self, Ledger ledger, const Operation* operation, Result* result) except -1:
        raise NotImplementedError

    cdef Errand divert(self, Ledger ledger, const Operation* operation):
        """The ledger's refusal must be filled."""
        cdef Errand errand = Errand.__new__(Errand)
        cdef Result result
        memset(&result, 0, sizeof(Result))
        result.status = <Status*>ledger.refusal.status()
        append_to_BatchResponse(&result, scratch)
        errand.refusal = scratch.take()
        append_to_BatchRequest(operation, scratch)
        errand.operation = scratch.take()
        errand.scope, errand.index = ledger.scope, ledger.operation_index
        if ledger.errands is None:
            ledger.errands = []
        ledger.errands.append(errand)
        return errand


cdef Buffer scratch = Buffer()


def split_results(bytes response not None):
    """An encoded BatchResponse as responses of one result each, which joined give it again."""
    cdef Text item, rest = text_of(response)
    cdef const char* start = rest.data
    cdef list results = []
    while next_in_BatchResponse(&rest, &item):
        results.append(to_bytes(text_at(start, item.data + item.size - start)))
        start = item.data + item.size
    return results


def follow(Ledger ledger not None, bytes response, str token not None):
    """The final BatchResponse of the call that just ran. `response` is None if it was one operation, and an errand."""
    if ledger.errands is None:
        return Deferred(response)
    cdef list errands = ledger.errands
    cdef Errand errand
    cdef Call call = Call()
    ledger.errands = None
    call.results = [None] if response is None else split_results(response)
    call.waiting, call.deferred = len(errands), Deferred()
    for errand in errands:
        errand.call, errand.token = call, token
        if response is None:
            errand.index = 0
        (<Gate>ledger.gate).start_errand(errand)
    return call.deferred
