cimport cython

from quotad.codec.memory cimport Text
from quotad.pricing.providers.tally cimport Tally


cdef struct Field:
    Text name
    # Borrowed: the Outline of its value, or NULL for a value that is passed over.
    void* inner
    bint is_count


# The fields that a reader knows in one kind of JSON object.
@cython.final
cdef class Outline:
    cdef list owners
    cdef Field* fields
    cdef Py_ssize_t field_count
    # Whether an unknown number here may be a count.
    cdef bint counts
    # Whether that is so only where the object has counts of its own, as when a usage object is sent bare.
    cdef bint is_envelope


cdef Outline outline_of(object shape)
# Adds to `tally.unbilled` each number above zero that the outline lacks. The JSON must be well formed.
cdef int note_unknown_counts(Text json, Outline outline, Tally tally) except -1
