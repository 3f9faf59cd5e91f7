"""Reusable memory for the hot path: a growing byte buffer, and an arena for decoded messages."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc, realloc

cdef enum:
    FIRST_BUFFER_BYTES = 256
    IDLE_BUFFER_BYTES = 1 << 20
    ARENA_BLOCK_BYTES = 1 << 18
    ARENA_LIMIT_BYTES = 32 << 20


class MalformedMessage(ValueError):
    """The bytes are not a valid message, or are past a limit of size or nesting."""


@cython.final
cdef class Buffer:
    def __cinit__(self):
        self.data = <char*>malloc(FIRST_BUFFER_BYTES)
        if self.data == NULL:
            raise MemoryError
        self.capacity = FIRST_BUFFER_BYTES

    def __dealloc__(self):
        free(self.data)

    cdef int grow(self, size_t extra) except -1:
        cdef size_t capacity = max(2 * self.capacity, self.size + extra)
        cdef char* data = <char*>realloc(self.data, capacity)
        if data == NULL:
            raise MemoryError
        self.data = data
        self.capacity = capacity
        return 0

    cdef int append_decimal(self, int64_t number) except -1:
        cdef char[20] digits
        cdef size_t start = sizeof(digits)
        cdef uint64_t rest = 0 - <uint64_t>number if number < 0 else <uint64_t>number
        while True:
            start -= 1
            digits[start] = <char>(c"0" + rest % 10)
            rest //= 10
            if rest == 0:
                break
        if number < 0:
            start -= 1
            digits[start] = c"-"
        return append(self, text_at(&digits[start], sizeof(digits) - start))

    cdef void clear(self) noexcept:
        """Empties the buffer, and gives back the memory of an unusually large message."""
        cdef char* smaller
        self.size = 0
        if self.capacity > IDLE_BUFFER_BYTES:
            smaller = <char*>realloc(self.data, IDLE_BUFFER_BYTES)
            if smaller != NULL:
                self.data = smaller
                self.capacity = IDLE_BUFFER_BYTES

    cdef bytes take(self):
        cdef bytes taken = to_bytes(contents(self))
        self.clear()
        return taken


@cython.final
cdef class Arena:
    def __cinit__(self):
        self.first_block = bytearray(ARENA_BLOCK_BYTES)
        self.kept = []
        self.reset()

    cdef int add_block(self, size_t needed) except -1:
        cdef size_t size = max(needed, <size_t>ARENA_BLOCK_BYTES)
        if self.total + size > ARENA_LIMIT_BYTES:
            raise MalformedMessage(f"the message needs over {ARENA_LIMIT_BYTES >> 20} MiB once decoded")
        cdef bytearray block = bytearray(size)
        self.kept.append(block)
        self.free = PyByteArray_AS_STRING(block)
        self.left = size
        self.total += size
        return 0

    cdef Text keep(self, bytes owner) except *:
        """Borrows `owner` until the arena is reset."""
        self.kept.append(owner)
        return text_of(owner)

    cdef int reset(self) except -1:
        if self.kept:
            self.kept = []
        self.free = PyByteArray_AS_STRING(self.first_block)
        self.left = self.total = ARENA_BLOCK_BYTES
        return 0
