"""The ids that callers see. A receipt's is NODE-START-SEQUENCE in hexadecimal, and a reservation's adds -TAG.

NODE is 0 for the authority, and eight digits for a sidecar.
START is the random value drawn when the daemon started, so no id is issued twice, even after a restore. TAG is a keyed
hash of the rest, so an id cannot be guessed, and one that checks out was issued here even if nothing remembers it.
"""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from quotad.codec.memory cimport allocate, last_bytes, text_at, text_of, to_str, word_at
from quotad.ledger.state.state cimport RESERVATION_TAG

cdef enum:
    NODE_DIGITS = 8
    START_DIGITS = 16
    MAX_SEQUENCE_DIGITS = 14
    MAX_ID_BYTES = 64

cdef bytes every_octet = bytes(range(256)).hex().encode()
cdef const char* HEX_PAIRS = every_octet


cdef inline char* put_hex(char* at, uint64_t number, int digits) noexcept:
    cdef int left = digits
    while left > 1:
        left -= 2
        memcpy(at + left, HEX_PAIRS + 2 * (number & 255), 2)
        number >>= 8
    if left:
        at[0] = HEX_PAIRS[2 * (number & 15) + 1]
    return at + digits


cdef inline int64_t hex_value(uint8_t digit) noexcept:
    """From 0 to 15 for any byte, so that a wrong one cannot overflow a number."""
    return ((digit & 15) + 9 * (digit >> 6)) & 15


cdef Text write_id(State state, int64_t sequence, bint tagged, char* start) except *:
    cdef int digits = 1
    while sequence >> (4 * digits):
        digits += 1
    cdef char* at = put_hex(start, state.node, NODE_DIGITS) if state.node else put_hex(start, 0, 1)
    at[0] = c"-"
    at = put_hex(at + 1, state.nonce_at(sequence), START_DIGITS)
    at[0] = c"-"
    at = put_hex(at + 1, sequence, digits)
    if tagged:
        at[0] = c"-"
        at = put_hex(at + 1, state.hash(RESERVATION_TAG, 0, text_at(start, at - start)), 16)
    return text_at(start, at - start)


cdef int64_t sequence_in(State state, Text id) noexcept:
    """The sequence number that an id names, unchecked."""
    cdef int64_t sequence = 0
    cdef size_t index, offset = (NODE_DIGITS if state.node else 1) + START_DIGITS + 2
    cdef uint8_t digit
    for index in range(offset, min(id.size, offset + MAX_SEQUENCE_DIGITS)):
        digit = id.data[index]
        if digit == c"-":
            break
        sequence = sequence << 4 | hex_value(digit)
    return sequence


cdef int64_t read_id(State state, Text id, bint tagged) except -1:
    """The sequence number, or 0 unless this ledger would write the same id for it."""
    cdef int64_t sequence = sequence_in(state, id)
    if not 0 < sequence <= state.sequence:
        return 0
    cdef char[MAX_ID_BYTES] space
    cdef Text issued = write_id(state, sequence, tagged, space)
    if issued.size != id.size:
        return 0
    # In constant time, so that timing gives away nothing of the tag.
    cdef uint64_t difference = last_bytes(id) ^ last_bytes(issued)
    cdef size_t index
    for index in range(id.size // 8):
        difference |= word_at(id.data + 8 * index) ^ word_at(issued.data + 8 * index)
    return 0 if difference else sequence


cdef Text write_reservation_id(State state, int64_t sequence, Arena arena) except *:
    return write_id(state, sequence, True, <char*>allocate(arena, MAX_ID_BYTES))


cdef Text write_receipt_id(State state, int64_t sequence, Arena arena) except *:
    return write_id(state, sequence, False, <char*>allocate(arena, MAX_ID_BYTES))


cdef int64_t read_reservation_id(State state, Text id) except -1:
    return read_id(state, id, True)


cdef int64_t node_in(Text id) noexcept:
    """The node that an id names, unchecked. -1 if it names none."""
    cdef int64_t node = 0
    if id.size > NODE_DIGITS and id.data[0] == c"0" and id.data[1] == c"-":
        return 0
    if id.size <= NODE_DIGITS or id.data[NODE_DIGITS] != c"-":
        return -1
    cdef uint8_t digit
    for digit in id.data[:NODE_DIGITS]:
        node = node << 4 | hex_value(digit)
    return node


def reservation_id(State state not None, int64_t sequence):
    cdef char[MAX_ID_BYTES] space
    return to_str(write_id(state, sequence, True, space))


def receipt_sequence(State state not None, str id):
    """0 if this ledger could not have issued the id."""
    cdef bytes encoded = id.encode()
    return read_id(state, text_of(encoded), False)
