"""The protobuf wire format's primitives, for the generated codec. The common cases are inline in wire.pxd."""

from libc.stdlib cimport qsort
from libc.string cimport memcmp, memmove

from quotad.codec.memory cimport allocate, same_text, to_str

from quotad.codec.memory import MalformedMessage


cdef int malformed(const Reader* reader, const char* cause) except -1:
    raise MalformedMessage(f"malformed {reader.message.decode()}: {cause.decode()}")


cdef int read_long_varint(Reader* reader, uint64_t* value, int max_bytes) except -1:
    cdef const uint8_t* at = reader.at
    cdef uint64_t total = 0
    cdef int index
    for index in range(max_bytes):
        if at + index == reader.end:
            return malformed(reader, "it ends inside a field")
        total |= <uint64_t>(at[index] & 0x7F) << (7 * index)
        if at[index] < 0x80:
            reader.at = at + index + 1
            value[0] = total
            return 0
    if max_bytes == MAX_PREFIX_BYTES:
        return malformed(reader, "a tag or a length is longer than 5 bytes")
    return malformed(reader, "a number is longer than 10 bytes")


cdef int check_utf8(const Reader* reader, Text text) except -1:
    try:
        to_str(text)
    except UnicodeDecodeError:
        pass
    else:
        return 0
    return malformed(reader, "a string is not UTF-8")


cdef int skip_field(Reader* reader, uint64_t tag, int depth) except -1:
    cdef uint64_t number = 0
    cdef Text text
    cdef int wire_type = tag & 7
    if tag >> 3 == 0 or tag >> 32:
        return malformed(reader, "a field number is out of range")
    if wire_type == VARINT:
        return read_varint(reader, &number)
    if wire_type == FIXED64:
        return read_fixed64(reader, &number)
    if wire_type == DELIMITED:
        return read_bytes(reader, &text)
    if wire_type == FIXED32:
        if reader.end - reader.at < 4:
            return malformed(reader, "it ends inside a field")
        reader.at += 4
        return 0
    if wire_type == GROUP_START:
        check_depth(reader, depth)
        read_prefix(reader, &number)
        while number != tag - GROUP_START + GROUP_END:
            skip_field(reader, number, depth + 1)
            read_prefix(reader, &number)
        return 0
    return malformed(reader, "a field has an invalid wire type")


cdef void* add_item(void** items, size_t* count, size_t item_size, Arena arena) except NULL:
    """Appends a zeroed item to an array that this function made. Its capacity is the next power of two."""
    cdef size_t used = count[0]
    cdef void* larger
    if used & (used - 1) == 0:
        larger = allocate(arena, max(2 * used, <size_t>1) * item_size)
        if used:
            memcpy(larger, items[0], used * item_size)
        items[0] = larger
    count[0] = used + 1
    return <char*>items[0] + used * item_size


cdef int compare_entries(const void* left_slot, const void* right_slot) noexcept nogil:
    cdef const Keyed* left = (<Keyed**>left_slot)[0]
    cdef const Keyed* right = (<Keyed**>right_slot)[0]
    cdef size_t shared = min(left.key.size, right.key.size)
    cdef int order = memcmp(left.key.data, right.key.data, shared) if shared else 0
    if order:
        return order
    if left.key.size != right.key.size:
        return -1 if left.key.size < right.key.size else 1
    return (left > right) - (left < right)


cdef int sort_map(void** entries, size_t* count, size_t entry_size, Arena arena) except -1:
    """Orders a map's entries by key and keeps the last of each, so that equal maps encode alike."""
    cdef size_t index, total = count[0]
    cdef Keyed** order = <Keyed**>allocate(arena, total * sizeof(Keyed*))
    for index in range(total):
        order[index] = <Keyed*>(<char*>entries[0] + index * entry_size)
    qsort(order, total, sizeof(Keyed*), compare_entries)
    count[0] = 0
    for index in range(total):
        if index + 1 == total or not same_text(order[index].key, order[index + 1].key):
            memcpy(add_item(entries, count, entry_size, arena), order[index], entry_size)
    return 0


cdef int widen_length(Buffer out, size_t start) except -1:
    cdef char[MAX_VARINT_BYTES] length
    cdef size_t size = out.size - start
    cdef size_t extra = put_varint(length, size) - &length[1]
    room(out, extra)
    memmove(out.data + start + extra, out.data + start, size)
    memcpy(out.data + start - 1, length, extra + 1)
    out.size += extra
    return 0
