# SipHash-2-4 with 128 bits of output (Aumasson and Bernstein, 2012): a keyed hash for short inputs.
# It is inline because a call into hashlib would cost as much as the rest of a Reserve.

from libc.stdint cimport uint8_t, uint64_t

from quotad.codec.memory cimport Text


cdef struct Digest:
    uint64_t low
    uint64_t high


cdef inline uint64_t rotated(uint64_t word, int bits) noexcept:
    return word << bits | word >> (64 - bits)


cdef inline uint64_t little_endian(const char* data, size_t size) noexcept:
    cdef uint64_t word = 0
    cdef size_t index
    for index in range(size):
        word |= <uint64_t><uint8_t>data[index] << (8 * index)
    return word


cdef inline uint64_t whole_word(const char* data) noexcept:
    """Spelt out so that compilers turn it into one load."""
    cdef const uint8_t* at = <const uint8_t*>data
    return (
        <uint64_t>at[0] | <uint64_t>at[1] << 8 | <uint64_t>at[2] << 16 | <uint64_t>at[3] << 24
        | <uint64_t>at[4] << 32 | <uint64_t>at[5] << 40 | <uint64_t>at[6] << 48 | <uint64_t>at[7] << 56
    )


cdef inline void mix(uint64_t* v) noexcept:
    v[0] += v[1]
    v[2] += v[3]
    v[1] = rotated(v[1], 13) ^ v[0]
    v[3] = rotated(v[3], 16) ^ v[2]
    v[0] = rotated(v[0], 32) + v[3]
    v[2] += v[1]
    v[1] = rotated(v[1], 17) ^ v[2]
    v[3] = rotated(v[3], 21) ^ v[0]
    v[2] = rotated(v[2], 32)


cdef inline void absorb(uint64_t* v, uint64_t word) noexcept:
    v[3] ^= word
    mix(v)
    mix(v)
    v[0] ^= word


cdef inline uint64_t squeeze(uint64_t* v) noexcept:
    mix(v)
    mix(v)
    mix(v)
    mix(v)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


cdef inline Digest siphash(Digest key, uint64_t prefix, Text text, bint both_halves) noexcept:
    """Hashes the 8 little-endian bytes of `prefix`, then `text`. Unless `both_halves`, only `low` is worked out."""
    cdef uint64_t[4] v
    cdef Digest digest
    cdef size_t offset = 0
    v[0] = key.low ^ 0x736F6D6570736575ULL
    v[1] = key.high ^ 0x646F72616E646F6DULL ^ 0xEE
    v[2] = key.low ^ 0x6C7967656E657261ULL
    v[3] = key.high ^ 0x7465646279746573ULL
    absorb(v, prefix)
    while offset + 8 <= text.size:
        absorb(v, whole_word(text.data + offset))
        offset += 8
    absorb(v, little_endian(text.data + offset, text.size - offset) | <uint64_t>(8 + text.size) << 56)
    v[2] ^= 0xEE
    digest.low = squeeze(v)
    v[1] ^= 0xDD
    digest.high = squeeze(v) if both_halves else 0
    return digest
