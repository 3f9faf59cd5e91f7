"""A pipelined Redis connection that calls ledger.lua, under the same driver as quotad's load."""

cimport cython
from libc.string cimport memchr, memmove
from libc.time cimport time

from collections import deque

from quotad.bench.driver cimport OK, RESERVE, UNKNOWN, Connection, Cycle, Driver, Lane
from quotad.codec.memory cimport Buffer, Text, append, contents, literal, text_at

cdef enum:
    HOLD_SECONDS = 600


@cython.final
cdef class RespConnection(Connection):
    cdef object awaiting
    cdef Buffer unread
    cdef Buffer word

    def __init__(self, Driver driver):
        super().__init__(driver)
        self.awaiting, self.unread, self.word = deque(), Buffer(), Buffer()

    cdef int send(self, Lane lane) except -1:
        cdef const Cycle* cycle = &lane.cycles[0]
        self.awaiting.append(lane)
        if lane.verb == RESERVE:
            append(self.output, literal("*9\r\n$5\r\nFCALL\r\n$7\r\nreserve\r\n"))
            self.add_keys(cycle)
            self.add_text(cycle.request.model)
            self.add_number(cycle.request.input_tokens + cycle.request.cache_read_tokens)
            self.add_number(cycle.request.output_limit)
            return self.add_number(time(NULL) + HOLD_SECONDS)
        append(self.output, literal("*8\r\n$5\r\nFCALL\r\n$6\r\ncommit\r\n"))
        self.add_keys(cycle)
        self.add_number(cycle.request.input_tokens)
        self.add_number(cycle.request.cache_read_tokens)
        return self.add_number(cycle.request.output_tokens)

    cdef int add_keys(self, const Cycle* cycle) except -1:
        self.add_number(2)
        self.word.size = 0
        append(self.word, cycle.account.name)
        append(self.word, literal(":"))
        append(self.word, self.driver.script.request_id(cycle.number))
        self.add_text(contents(self.word))
        return self.add_text(cycle.account.name)

    cdef int add_number(self, long number) except -1:
        self.word.size = 0
        self.word.append_decimal(number)
        return self.add_text(contents(self.word))

    cdef int add_text(self, Text text) except -1:
        append(self.output, literal("$"))
        self.output.append_decimal(text.size)
        append(self.output, literal("\r\n"))
        append(self.output, text)
        return append(self.output, literal("\r\n"))

    cdef int receive(self, Text data) except -1:
        cdef Lane lane
        append(self.unread, data)
        cdef Text rest = contents(self.unread)
        cdef size_t size = reply_size(rest)
        while size:
            lane = self.awaiting.popleft()
            self.driver.judge(lane, OK if rest.data[0] == c"*" else UNKNOWN, literal(""), text_at(rest.data, size))
            self.driver.advance(lane)
            rest = text_at(rest.data + size, rest.size - size)
            size = reply_size(rest)
        memmove(self.unread.data, rest.data, rest.size)
        self.unread.size = rest.size
        return 0


cdef size_t reply_size(Text data) noexcept:
    """Of the first reply, or 0 if it is incomplete. A reply is an error, or an array of under ten integers."""
    if data.size < 2:
        return 0
    cdef const char* end = data.data
    for _ in range(1 + data.data[1] - c"0" if data.data[0] == c"*" else 1):
        end = <const char*>memchr(end, c"\n", data.data + data.size - end)
        if end == NULL:
            return 0
        end += 1
    return end - data.data
