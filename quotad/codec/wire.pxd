from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from quotad.codec.memory cimport Arena, Buffer, Text, room, text_at, word_at

cdef enum:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    GROUP_START = 3
    GROUP_END = 4
    FIXED32 = 5
    # Room for a tag and a varint.
    FIELD_BYTES = 15
    MAX_VARINT_BYTES = 10
    MAX_PREFIX_BYTES = 5


cdef struct Reader:
    const uint8_t* at
    const uint8_t* end
    const char* message  # Its name, for errors.


# The start of every map entry.
cdef struct Keyed:
    Text key


cdef int malformed(const Reader* reader, const char* cause) except -1
cdef int read_long_varint(Reader* reader, uint64_t* value, int max_bytes) except -1
cdef int check_utf8(const Reader* reader, Text text) except -1
cdef int skip_field(Reader* reader, uint64_t tag, int depth) except -1
cdef void* add_item(void** items, size_t* count, size_t item_size, Arena arena) except NULL
cdef int sort_map(void** entries, size_t* count, size_t entry_size, Arena arena) except -1
cdef int widen_length(Buffer out, size_t start) except -1


cdef inline Reader reader_of(Text data, const char* message) noexcept:
    cdef Reader reader
    reader.at = <const uint8_t*>data.data
    reader.end = reader.at + data.size if data.size else reader.at
    reader.message = message
    return reader


cdef inline int check_depth(const Reader* reader, int depth) except -1:
    return malformed(reader, "it is nested over 16 deep") if depth > 16 else 0


cdef inline int read_varint_within(Reader* reader, uint64_t* value, int max_bytes) except -1:
    if reader.at < reader.end and reader.at[0] < 0x80:
        value[0] = reader.at[0]
        reader.at += 1
        return 0
    if reader.end - reader.at > 1 and reader.at[1] < 0x80:
        value[0] = reader.at[0] & 0x7F | <uint64_t>reader.at[1] << 7
        reader.at += 2
        return 0
    return read_long_varint(reader, value, max_bytes)


cdef inline int read_varint(Reader* reader, uint64_t* value) except -1:
    return read_varint_within(reader, value, MAX_VARINT_BYTES)


cdef inline int read_prefix(Reader* reader, uint64_t* value) except -1:
    """A tag or a length."""
    return read_varint_within(reader, value, MAX_PREFIX_BYTES)


cdef inline int read_fixed64(Reader* reader, uint64_t* value) except -1:
    if reader.end - reader.at < 8:
        return malformed(reader, "it ends inside a field")
    value[0] = word_at(<const char*>reader.at)
    reader.at += 8
    return 0


cdef inline int read_bytes(Reader* reader, Text* text) except -1:
    cdef uint64_t size = 0
    read_prefix(reader, &size)
    if size > <uint64_t>(reader.end - reader.at):
        return malformed(reader, "it ends inside a field")
    text[0] = text_at(<const char*>reader.at, size)
    reader.at += size
    return 0


cdef inline int read_string(Reader* reader, Text* text) except -1:
    read_bytes(reader, text)
    cdef uint64_t seen = 0
    cdef size_t index = 0
    if text.size < 8:
        for index in range(text.size):
            seen |= <uint8_t>text.data[index]
    else:
        while index + 8 < text.size:
            seen |= word_at(text.data + index)
            index += 8
        seen |= word_at(text.data + text.size - 8)
    return check_utf8(reader, text[0]) if seen & 0x8080808080808080ULL else 0


cdef inline char* put_varint(char* at, uint64_t value) noexcept:
    while value >= 0x80:
        at[0] = <char>(value | 0x80)
        at += 1
        value >>= 7
    at[0] = <char>value
    return at + 1


cdef inline char* put_fixed64(char* at, uint64_t value) noexcept:
    """Spelt out so that compilers turn it into one store."""
    at[0], at[1], at[2], at[3] = <char>value, <char>(value >> 8), <char>(value >> 16), <char>(value >> 24)
    at[4], at[5], at[6], at[7] = <char>(value >> 32), <char>(value >> 40), <char>(value >> 48), <char>(value >> 56)
    return at + 8


cdef inline char* put_bytes(char* at, uint64_t tag, Text text) noexcept:
    at = put_varint(put_varint(at, tag), text.size)
    if text.size:
        memcpy(at, text.data, text.size)
    return at + text.size


cdef inline size_t open_message(Buffer out, uint64_t tag) except 0:
    """Starts a nested message, leaving one byte for its length. Pass the result to `close_message`."""
    cdef char* length = put_varint(room(out, FIELD_BYTES), tag)
    out.size = length + 1 - out.data
    return out.size


cdef inline int close_message(Buffer out, size_t start) except -1:
    if out.size - start >= 0x80:
        return widen_length(out, start)
    out.data[start - 1] = <char>(out.size - start)
    return 0
