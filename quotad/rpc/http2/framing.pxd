# gRPC's Length-Prefixed-Message: a compressed flag, a big-endian 32-bit length, then the message.

from libc.stdint cimport uint8_t, uint32_t

cdef enum:
    PREFIX_BYTES = 5


cdef inline void write_prefix(char* prefix, size_t length) noexcept:
    """For a message that is not compressed."""
    prefix[0] = 0
    prefix[1] = <char>(length >> 24)
    prefix[2] = <char>(length >> 16)
    prefix[3] = <char>(length >> 8)
    prefix[4] = <char>length


cdef inline size_t prefixed_length(const char* prefix) noexcept:
    cdef const uint8_t* octets = <const uint8_t*>prefix
    return <uint32_t>octets[1] << 24 | <uint32_t>octets[2] << 16 | <uint32_t>octets[3] << 8 | octets[4]
