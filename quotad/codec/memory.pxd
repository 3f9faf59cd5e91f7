cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset, strlen


# A borrowed run of bytes. It is valid only while its owner is.
cdef struct Text:
    const char* data
    size_t size


cdef inline Text text_at(const char* data, size_t size) noexcept:
    cdef Text text
    text.data = data
    text.size = size
    return text


cdef inline Text text_of(bytes owner) noexcept:
    return text_at(PyBytes_AS_STRING(owner), PyBytes_GET_SIZE(owner))


cdef inline Text literal(const char* terminated) noexcept:
    return text_at(terminated, strlen(terminated))


cdef inline bint same_text(Text left, Text right) noexcept:
    return left.size == right.size and (left.size == 0 or memcmp(left.data, right.data, left.size) == 0)


cdef inline uint64_t word_at(const char* data) noexcept:
    """Eight little-endian bytes, spelt out so that compilers turn it into one load."""
    cdef const uint8_t* at = <const uint8_t*>data
    return (
        <uint64_t>at[0] | <uint64_t>at[1] << 8 | <uint64_t>at[2] << 16 | <uint64_t>at[3] << 24
        | <uint64_t>at[4] << 32 | <uint64_t>at[5] << 40 | <uint64_t>at[6] << 48 | <uint64_t>at[7] << 56
    )


cdef inline uint64_t last_bytes(Text text) noexcept:
    """What is left after the whole words of a text, as a little-endian number."""
    cdef size_t index, count = text.size & 7
    if count and text.size > 8:
        return word_at(text.data + text.size - 8) >> (64 - 8 * count)
    cdef uint64_t word = 0
    for index in range(count):
        word |= <uint64_t><uint8_t>text.data[index] << (8 * index)
    return word


cdef inline bytes to_bytes(Text text):
    return PyBytes_FromStringAndSize(text.data, text.size)


cdef inline str to_str(Text text):
    return PyUnicode_DecodeUTF8(text.data, text.size, NULL)


@cython.final
cdef class Buffer:
    cdef char* data
    cdef size_t size
    cdef size_t capacity

    cdef int grow(self, size_t extra) except -1
    cdef int append_decimal(self, int64_t number) except -1
    cdef void clear(self) noexcept
    cdef bytes take(self)


cdef inline char* room(Buffer buffer, size_t extra) except NULL:
    """Where the next `extra` bytes go. The caller adds what it wrote to `buffer.size`."""
    if buffer.capacity - buffer.size < extra:
        buffer.grow(extra)
    return buffer.data + buffer.size


cdef inline int append(Buffer buffer, Text text) except -1:
    if text.size:
        memcpy(room(buffer, text.size), text.data, text.size)
        buffer.size += text.size
    return 0


cdef inline Text contents(Buffer buffer) noexcept:
    return text_at(buffer.data, buffer.size)


@cython.final
cdef class Arena:
    cdef char* free
    cdef size_t left
    cdef size_t total
    cdef bytearray first_block
    cdef list kept

    cdef int add_block(self, size_t needed) except -1
    cdef Text keep(self, bytes owner) except *
    cdef int reset(self) except -1


cdef inline void* allocate(Arena arena, size_t size) except NULL:
    """Zeroed memory that lasts until the arena is reset."""
    size = (size + 7) & ~<size_t>7
    if arena.left < size:
        arena.add_block(size)
    cdef char* start = arena.free
    arena.free += size
    arena.left -= size
    return memset(start, 0, size)
