from libc.stdint cimport int64_t


cpdef int64_t now_ms() noexcept
