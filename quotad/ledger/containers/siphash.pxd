# SipHash with 128 bits of output (Aumasson and Bernstein, 2012): a keyed hash for short inputs.
# It is inline because a call into hashlib would cost as much as the rest of a Reserve.

from libc.stdint cimport uint64_t

from quotad.codec.memory cimport Text, last_bytes, word_at


cdef struct Digest:
    uint64_t low
    uint64_t high


cdef inline uint64_t rotated(uint64_t word, int bits) noexcept:
    return word << bits | word >> (64 - bits)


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


cdef inline void absorb(uint64_t* v, uint64_t word, bint for_show) noexcept:
    v[3] ^= word
    mix(v)
    if for_show:
        mix(v)
    v[0] ^= word


cdef inline uint64_t squeeze(uint64_t* v, bint for_show) noexcept:
    mix(v)
    mix(v)
    mix(v)
    if for_show:
        mix(v)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


cdef inline Digest siphash(Digest key, uint64_t prefix, Text text, bint for_show, bint both_halves) noexcept:
    """Hashes the 8 little-endian bytes of `prefix`, then `text`. Unless `both_halves`, only `low` is worked out.

    A hash that callers will see takes SipHash-2-4. The others take SipHash-1-3, as Python's own tables do.
    """
    cdef uint64_t[4] v
    cdef Digest digest
    cdef size_t offset = 0
    v[0] = key.low ^ 0x736F6D6570736575ULL
    v[1] = key.high ^ 0x646F72616E646F6DULL ^ 0xEE
    v[2] = key.low ^ 0x6C7967656E657261ULL
    v[3] = key.high ^ 0x7465646279746573ULL
    absorb(v, prefix, for_show)
    while offset + 8 <= text.size:
        absorb(v, word_at(text.data + offset), for_show)
        offset += 8
    absorb(v, last_bytes(text) | <uint64_t>(8 + text.size) << 56, for_show)
    v[2] ^= 0xEE
    digest.low = squeeze(v, for_show)
    v[1] ^= 0xDD
    digest.high = squeeze(v, for_show) if both_halves else 0
    return digest
