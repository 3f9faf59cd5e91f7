cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport Buffer, Text


@cython.final
cdef class Column:
    cdef str kind
    cdef Buffer numbers  # The values, or the offset at which each text or list starts.
    cdef Buffer content
    cdef Column items
    cdef int64_t length

    cdef int add_number(self, int64_t number) except -1
    cdef int add_text(self, Text text) except -1
    cdef int end_list(self) except -1


@cython.final
cdef class Rows:
    cdef dict by_name
    cdef list columns
    cdef Py_ssize_t next_index

    # Each fills the next column of the row.
    cdef Column next_column(self)
    cdef Rows number(self, int64_t number)
    cdef Rows text(self, Text text)
