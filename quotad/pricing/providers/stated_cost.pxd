from quotad.codec.messages cimport Usage


# `given` is a StatesCost. A cost that cannot be read is left unstated, since it must never block the charge.
cdef int read_stated_cost(object given, Usage* usage) except -1
