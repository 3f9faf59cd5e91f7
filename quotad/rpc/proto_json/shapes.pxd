cimport cython
from libc.stdint cimport uint64_t

cdef enum Kind:
    INTEGER
    BOOL
    ENUM
    STRING
    BYTES
    MESSAGE


@cython.final
cdef class Shape:
    cdef str name
    cdef list fields
    cdef dict by_name
    cdef dict by_number
    # For a well-known type that JSON has as a string.
    cdef object from_text
    cdef object to_text


@cython.final
cdef class Field:
    cdef str name
    cdef bytes label  # "name":
    cdef bytes zero  # Its JSON when it is absent, or None if it is then left out.
    cdef Kind kind
    cdef uint64_t tag
    cdef uint64_t bit
    cdef uint64_t rivals  # The bits of its oneof.
    cdef bint repeated, is_map, is_signed, is_wide
    cdef Shape shape
    cdef dict enum_numbers
    cdef dict enum_names
