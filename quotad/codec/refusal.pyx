"""Builds a refusal without allocating, so that turning a call down costs no more than admitting it.

    refusal.start(ERROR_REASON_UNKNOWN_MODEL, "unknown model {model}").text(name)

Each `text` or `number` fills the template's next placeholder, which also becomes a metadata entry.
"""

cimport cython
from libc.string cimport memset, strchr

from quotad.codec.memory cimport append, contents, literal, text_at, text_of, to_str

from quotad.refusals import Refused
from quotad.v1.errors_pb2 import ErrorReason

cdef enum:
    # Keeps a refusal within the 8 KiB of trailers that clients accept, once it is escaped and repeated in the details.
    MAX_VALUE_BYTES = 256
    MAX_MESSAGE_BYTES = 1024

cdef dict REASON_NUMBERS = {name.removeprefix("ERROR_REASON_"): number for name, number in ErrorReason.items()}
cdef list REASON_NAMES = [b""] * (max(REASON_NUMBERS.values()) + 1)
for _name, _number in REASON_NUMBERS.items():
    REASON_NAMES[_number] = _name.encode()


cdef Text reason_name(int reason) except *:
    return text_of(REASON_NAMES[reason])


cdef Text shortened(Text text, size_t limit) noexcept:
    """At most `limit` bytes, ending between characters."""
    if text.size > limit:
        while limit and text.data[limit] & 0xC0 == 0x80:
            limit -= 1
        text.size = limit
    return text


@cython.final
@cython.no_gc
cdef class Refusal:
    def __cinit__(self):
        self.message = Buffer()

    cdef Refusal start(self, int reason, const char* template):
        self.reason = reason
        self.message.size = 0
        self.unfilled = template
        memset(&self.built, 0, sizeof(Status))
        self.copy_literal()
        return self

    cdef Refusal text(self, Text value):
        append(self.message, literal('"'))
        cdef size_t start = self.message.size
        append(self.message, shortened(value, MAX_VALUE_BYTES))
        self.close_value(start)
        append(self.message, literal('"'))
        self.copy_literal()
        return self

    cdef Refusal word(self, Text value):
        """One of quotad's own, which needs no quotes."""
        cdef size_t start = self.message.size
        append(self.message, value)
        self.close_value(start)
        self.copy_literal()
        return self

    cdef Refusal number(self, int64_t value):
        cdef size_t start = self.message.size
        self.message.append_decimal(value)
        self.close_value(start)
        self.copy_literal()
        return self

    cdef Refusal retry_after(self, int64_t delay_ms):
        self.retry_delay.seconds = delay_ms // 1000
        self.retry_delay.nanos = delay_ms % 1000 * 1_000_000
        self.built.retry_delay = &self.retry_delay
        return self

    cdef Refusal adopt(self, object refused):
        """Takes on a `Refused` exception."""
        self.start(REASON_NUMBERS[refused.reason], "")
        cdef bytes message = str(refused).encode(errors="backslashreplace")
        append(self.message, shortened(text_of(message), MAX_MESSAGE_BYTES))
        return self

    cdef int copy_literal(self) except -1:
        cdef const char* brace = strchr(self.unfilled, c"{")
        cdef Text words = text_at(self.unfilled, brace - self.unfilled) if brace else literal(self.unfilled)
        self.unfilled += words.size
        return append(self.message, words)

    cdef int close_value(self, size_t start) except -1:
        cdef size_t index = self.built.metadata_count
        cdef const char* brace = strchr(self.unfilled, c"}")
        if brace == NULL or index == MAX_PLACEHOLDERS:
            raise RuntimeError("the refusal has more values than placeholders")
        self.entries[index].key = text_at(self.unfilled + 1, brace - self.unfilled - 1)
        self.entries[index].value.size = self.message.size - start
        self.value_starts[index] = start
        self.built.metadata_count += 1
        self.unfilled = brace + 1
        return 0

    cdef const Status* status(self) except NULL:
        """Valid until the next `start`."""
        cdef size_t index
        for index in range(self.built.metadata_count):
            self.entries[index].value.data = self.message.data + self.value_starts[index]
        self.built.code = self.reason // 100
        self.built.reason = reason_name(self.reason)
        self.built.message = contents(self.message)
        self.built.metadata = self.entries
        return &self.built

    cdef object as_exception(self):
        cdef const Status* status = self.status()
        return Refused(to_str(status.reason), to_str(status.message))
