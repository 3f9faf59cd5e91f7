"""Reads JSON straight into the wire format. It follows the message's shape, so it stops at the first thing amiss.

Strings are not checked for UTF-8 here: whatever decodes the result does that.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

from quotad.codec.memory cimport Buffer, Text, literal, room, text_at, text_of, to_bytes
from quotad.codec.wire cimport FIELD_BYTES, FIXED64, close_message, open_message, put_bytes, put_fixed64, put_varint
from quotad.rpc.proto_json.shapes cimport BOOL, BYTES, ENUM, INTEGER, MESSAGE, STRING, Field, Shape

import base64
import codecs
import re
from decimal import Decimal

import msgspec

from quotad.refusals import Refused

cdef enum:
    MAX_DEPTH = 32
    # Both bound the time that one request holds the loop. A full Batch of ordinary operations is well within them.
    MAX_VALUES = 300_000
    SLOW_VALUE = 10  # What a value that goes through Python counts for.

cdef object NUMBER = re.compile(rb"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,2})?")
cdef object unescape = msgspec.json.Decoder(str).decode
cdef Buffer out = Buffer()

cdef struct Cursor:
    const char* start
    const char* at
    const char* end  # A NUL is there, as in every bytes object.
    int values_left


class Misfit(ValueError):
    """Valid JSON so far, but not for this field. Each level that it passes adds its name to the path."""

    path = ""


def read_json(Shape shape not None, bytes text not None):
    cdef Text whole = text_of(text)
    cdef Cursor cursor = Cursor(whole.data, whole.data, whole.data + whole.size, MAX_VALUES)
    take_word(&cursor, text_of(codecs.BOM_UTF8))
    out.clear()
    try:
        read_message(&cursor, shape, 0)
    except Misfit as misfit:
        raise Refused("INVALID_FIELD", f"{misfit.path[1:] or 'the request'}: {misfit}") from None
    peek(&cursor)
    if cursor.at != cursor.end:
        malformed(&cursor, "nothing more")
    return out.take()


cdef int read_message(Cursor* cursor, Shape shape, int depth) except -1:
    cdef uint64_t named = 0, filled = 0
    cdef Field field
    cdef bytes name
    if depth > MAX_DEPTH:
        raise Misfit(f"it is nested over {MAX_DEPTH} deep")
    cdef bint more = begin(cursor, c"{", c"}", "an object")
    while more:
        name = read_key(cursor)
        try:
            field = shape.by_name.get(name)
            if field is None:
                raise Misfit(f"{shape.name} has no such field")
            if named & field.bit:
                raise Misfit("it is given twice")
            named |= field.bit
            if not (peek(cursor) == c"n" and take_word(cursor, literal("null"))):
                if filled & field.rivals:
                    raise Misfit(f"only one of {names_in(shape, field.rivals)} may be given")
                filled |= field.bit
                read_field(cursor, field, depth)
        except Misfit as misfit:
            misfit.path = f".{shown(name)}{misfit.path}"
            raise
        more = goes_on(cursor, c"}")
    return 0


cdef int read_field(Cursor* cursor, Field field, int depth) except -1:
    if field.is_map:
        return read_map(cursor, field, depth)
    if not field.repeated:
        return read_value(cursor, field, depth)
    cdef size_t index = 0
    cdef bint more = begin(cursor, c"[", c"]", "a list")
    try:
        while more:
            read_value(cursor, field, depth)
            more = goes_on(cursor, c"]")
            index += 1
    except Misfit as misfit:
        misfit.path = f"[{index}]{misfit.path}"
        raise
    return 0


cdef int read_map(Cursor* cursor, Field field, int depth) except -1:
    cdef Field key_field = field.shape.by_number[1], value_field = field.shape.by_number[2]
    cdef set keys = set()
    cdef size_t start
    cdef bint more = begin(cursor, c"{", c"}", "an object")
    while more:
        key = read_key(cursor)
        try:
            if key in keys:
                raise Misfit("it is given twice")
            keys.add(key)
            start = open_message(out, field.tag)
            write_bytes(key_field, text_of(key))
            read_value(cursor, value_field, depth + 1)
            close_message(out, start)
        except Misfit as misfit:
            misfit.path = f'["{shown(key)}"]{misfit.path}'
            raise
        more = goes_on(cursor, c"}")
    return 0


cdef int read_value(Cursor* cursor, Field field, int depth) except -1:
    cdef size_t start
    cdef char first = peek(cursor)
    count(cursor, 1)
    if field.kind == STRING:
        string = read_string(cursor)
        return write_bytes(field, text_of(string))
    if field.kind == INTEGER or (field.kind == ENUM and first != c'"'):
        return write_number(field, read_integer(cursor, field))
    if field.kind == ENUM:
        number = field.enum_numbers.get(read_string(cursor))
        if number is None:
            raise Misfit(f"expected one of {b', '.join(field.enum_numbers).decode()}")
        return write_number(field, <uint64_t><int64_t>number)
    if field.kind == BOOL:
        if not take_word(cursor, literal("true") if first == c"t" else literal("false")):
            expected(cursor, "true or false")
        return write_number(field, first == c"t")
    if field.kind == MESSAGE and (field.shape.from_text is None or first == c"{"):
        start = open_message(out, field.tag)
        read_message(cursor, field.shape, depth + 1)
        return close_message(out, start)
    string = read_string(cursor)
    count(cursor, SLOW_VALUE)
    try:
        encoded = from_base64(string) if field.kind == BYTES else field.shape.from_text(string.decode())
    except ValueError as error:
        raise Misfit(str(error)) from None
    return write_bytes(field, text_of(encoded))


cdef bytes from_base64(bytes text):
    """Either alphabet, padded or not."""
    text = text.rstrip(b"=")
    return base64.b64decode(text + b"=" * (-len(text) & 3), b"-_", validate=True)


cdef uint64_t read_integer(Cursor* cursor, Field field) except? 1:
    """A number or a string. Any spelling of a whole number will do, since some encoders write 1000 as 1e3."""
    cdef bytes quoted
    cdef Text text = text_at(cursor.at, 0)
    if cursor.at[0] == c'"':
        quoted = read_string(cursor)
        text = text_of(quoted)
    else:
        while cursor.at[0] in b"0123456789+-.eE":
            cursor.at += 1
        text.size = cursor.at - text.data
        if not text.size:
            expected(cursor, "a whole number")
    cdef uint64_t number = 0
    cdef size_t index = 0
    cdef size_t plain_digits = 18 if field.is_wide else 9  # So many always fit.
    if text.size <= plain_digits and (text.size == 1 or text.data[0] != c"0"):
        while c"0" <= text.data[index] <= c"9":
            number = number * 10 + (text.data[index] - c"0")
            index += 1
    if 0 < index == text.size:
        return number
    count(cursor, SLOW_VALUE)
    return unusual_integer(to_bytes(text), field)


cdef uint64_t unusual_integer(bytes text, Field field) except? 1:
    exact = Decimal(text.decode()) if NUMBER.fullmatch(text) else None
    if exact is None or exact != int(exact):
        raise Misfit("expected a whole number")
    size = 2**64 if field.is_wide else 2**32
    least = -size // 2 if field.is_signed else 0
    if not least <= exact < least + size:
        raise Misfit(f"it must be from {least} to {least + size - 1}")
    return int(exact) % 2**64


cdef bytes read_key(Cursor* cursor):
    if peek(cursor) != c'"':
        malformed(cursor, "a name in double quotes")
    cdef bytes key = read_string(cursor)
    if peek(cursor) != c":":
        malformed(cursor, "a colon")
    cursor.at += 1
    count(cursor, 1)
    return key


cdef bytes read_string(Cursor* cursor):
    if cursor.at[0] != c'"':
        expected(cursor, "a string")
    cdef const char* start = cursor.at
    cdef const char* at = start + 1
    cdef bint escaped = False
    while at[0] != c'"':
        if at[0] == c"\\":
            escaped = True
            at += 1
        if <uint8_t>at[0] < 0x20:
            cursor.at = at
            malformed(cursor, "the end of the string, or an escape")
        at += 1
    cursor.at = at + 1
    if not escaped:
        return to_bytes(text_at(start + 1, at - start - 1))
    count(cursor, SLOW_VALUE // 2)
    try:
        return unescape(to_bytes(text_at(start, cursor.at - start))).encode()
    except (msgspec.DecodeError, UnicodeError):
        cursor.at = start
        malformed(cursor, "a string with valid escapes and UTF-8")


cdef inline char peek(Cursor* cursor) noexcept:
    while cursor.at[0] in b" \n\r\t":
        cursor.at += 1
    return cursor.at[0]


cdef bint take_word(Cursor* cursor, Text word) noexcept:
    if <size_t>(cursor.end - cursor.at) < word.size or memcmp(cursor.at, word.data, word.size):
        return False
    cursor.at += word.size
    return True


cdef bint begin(Cursor* cursor, char opening, char closing, str what) except -1:
    """Whether the object or list has anything in it."""
    if peek(cursor) != opening:
        expected(cursor, what)
    cursor.at += 1
    if peek(cursor) != closing:
        return True
    cursor.at += 1
    return False


cdef bint goes_on(Cursor* cursor, char closing) except -1:
    cdef char found = peek(cursor)
    if found != c"," and found != closing:
        malformed(cursor, f"a comma or {chr(closing)}")
    cursor.at += 1
    return found == c","


cdef inline int count(Cursor* cursor, int values) except -1:
    cursor.values_left -= values
    if cursor.values_left < 0:
        raise Refused("MALFORMED_MESSAGE", "the JSON has too many values: split the request, or send it as protobuf")
    return 0


cdef int expected(Cursor* cursor, str what) except -1:
    if cursor.at[0] in b'{["-0123456789tfn':
        raise Misfit(f"expected {what}")
    return malformed(cursor, what)


cdef int malformed(Cursor* cursor, str what) except -1:
    raise Refused("MALFORMED_MESSAGE", f"the request is not JSON: expected {what} at byte {cursor.at - cursor.start}")


cdef str shown(bytes name):
    return name[:100].decode(errors="replace")


cdef str names_in(Shape shape, uint64_t bits):
    return ", ".join([(<Field>field).name for field in shape.fields if (<Field>field).bit & bits])


cdef inline int write_bytes(Field field, Text text) except -1:
    cdef char* at = put_bytes(room(out, FIELD_BYTES + text.size), field.tag, text)
    out.size = at - out.data
    return 0


cdef inline int write_number(Field field, uint64_t number) except -1:
    cdef char* at = put_varint(room(out, FIELD_BYTES), field.tag)
    at = put_fixed64(at, number) if field.tag & 7 == FIXED64 else put_varint(at, number)
    out.size = at - out.data
    return 0
