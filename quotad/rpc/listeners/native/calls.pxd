cimport cython
from libc.stdint cimport int32_t, int64_t

from quotad.rpc.handler cimport Handler
from quotad.rpc.listeners.native.request cimport Request
from quotad.rpc.listeners.native.response cimport Response


@cython.final
@cython.no_gc
cdef class Call:
    cdef int32_t stream_id
    cdef Request request
    cdef Response response
    cdef Handler handler  # For a unary method.
    cdef object exchange  # For a streaming one.
    cdef int64_t deadline_ns  # The client's.
    cdef int64_t waiting_since_ns  # For the client to send the request, or to take the reply.
    cdef bint foreign  # Not gRPC at all.
    cdef bint admitted
    cdef bint decided
    cdef bint held
    cdef bint ends_block
    cdef bint closed
    cdef size_t counted_bytes
    cdef Py_ssize_t slot
    cdef Call next  # In the queue of held calls, or in the pool.


cdef inline bint is_undecided(Call call) noexcept:
    """Its headers were accepted, and it has no status yet."""
    return not (call.decided or call.closed) and (call.handler is not None or call.exchange is not None or call.foreign)


@cython.final
cdef class Budget:
    cdef size_t used
    cdef size_t total_limit
    cdef size_t connection_limit


@cython.final
cdef class Calls:
    cdef Budget budget
    cdef size_t used
    cdef list slots
    cdef Py_ssize_t count
    cdef Call first_held
    cdef Call last_held
    cdef size_t held_bytes

    cdef Call open(self, int32_t stream_id)
    cdef void recount(self, Call call) noexcept
    cdef bint is_full(self) noexcept
    cdef void hold(self, Call call) noexcept
    cdef bint end_group(self) noexcept
    cdef Call take_held(self)
    cdef int close(self, Call call) except -1
    cdef list snapshot(self)
