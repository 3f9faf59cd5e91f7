cimport cython
from libc.stdint cimport uint32_t

from quotad.codec.memory cimport Text


cdef struct Kin:
    uint32_t parent
    uint32_t children


@cython.final
cdef class Directory:
    cdef list accounts
    cdef Kin* kin  # By number. The first counts the roots as its children.
    cdef size_t capacity
    # By number, and only as long as the last that has one.
    cdef list labels
    cdef list folded  # The name and label as a search compares them, where lowering A to Z does not give that.

    cdef int add(self, uint32_t number, uint32_t parent, Text name) except -1
    cdef int set_label(self, uint32_t number, Text name, Text label) except -1
    cpdef bytes label(self, uint32_t number)
    cdef bint is_under(self, uint32_t number, uint32_t top) noexcept
    cdef bint mentions(self, uint32_t number, Text wanted) except -1
