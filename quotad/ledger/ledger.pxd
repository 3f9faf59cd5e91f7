cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from quotad.codec.memory cimport Arena, Buffer, Text
from quotad.codec.messages cimport Record
from quotad.codec.refusal cimport Refusal
from quotad.ledger.state.accounts cimport Account
from quotad.ledger.state.state cimport State
from quotad.pricing.book cimport Book


@cython.final
cdef class Ledger:
    cdef readonly State state
    cdef object read_record, first_use
    cdef int64_t default_ttl_ms, late_commit_ms, charge_id_ms, session_idle_ms
    cdef readonly int64_t max_bytes, max_reservations, max_charge_ids  # The last two are 0 if there is no limit.
    cdef int64_t clock_jump_ms
    cdef readonly list notices  # Warnings for the log. Whoever writes them clears it.
    cdef bint warned_of_memory
    cdef public int journal_format  # Records must be ones that every reader of this format understands.
    cdef public bytes overload  # If set, why new Reserves and Charges are refused for now.
    cdef public object on_unbooked  # If set, takes the id and message of a Commit that could not be booked.
    cdef public object gate  # If set, a Gate that may send operations elsewhere.

    # The call being decided.
    cdef size_t operation_index
    cdef list errands  # Its operations that were sent elsewhere, or None.
    cdef public int64_t now_ms
    cdef readonly Account scope
    cdef Arena arena
    cdef Buffer scratch
    cdef Refusal refusal

    cdef int64_t seen_ms  # The time of the last call. 0 before the first.
    # What is left to look over after a jump of the clock: the slots and accounts below these, and by how much it was.
    cdef int64_t unswept_slots, unswept_accounts, sweep_jump_ms

    # The records that the journal has not taken yet.
    cdef Buffer unwritten
    cdef readonly int64_t taken_sequence
    cdef bint has_alerts

    cdef int emit(self, Record* record) except -1
    cdef uint64_t fingerprint_scratch(self, int verb) noexcept
    cpdef int require_format(self, int format, str feature) except -1
    cpdef bytes record_at(self, int64_t sequence)
    cdef Record* read(self, int64_t sequence) except NULL
    cpdef Book book_at(self, int64_t version)


cdef inline Record blank_record() noexcept:
    cdef Record record
    memset(&record, 0, sizeof(Record))
    return record


cdef inline int64_t steady_now(Ledger ledger) noexcept:
    return ledger.now_ms - ledger.state.timeline.skew_ms


cdef inline bint refused(Refusal refusal) noexcept:
    """Commands return whether they succeeded. This lets one build its refusal and return in one statement."""
    return False


cdef bint find_record(Text block, int64_t index, Text* record) except -1
