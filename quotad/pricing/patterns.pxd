from quotad.codec.memory cimport Text


# Whether all of `name` fits `pattern`, in which `*` stands for any run of bytes. Case matters.
cdef bint matches(Text pattern, Text name) noexcept
