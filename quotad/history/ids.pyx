"""Writes and reads the ledger's ids with the ledger's own code, from the journal's Started records alone."""

cimport cython
from libc.stdint cimport int64_t

from quotad.codec.memory cimport text_of, to_str
from quotad.codec.messages cimport Started, decode_Started
from quotad.ledger.state.ids cimport read_reservation_id, write_receipt_id
from quotad.ledger.state.state cimport State

from quotad.journal.v1 import journal_pb2
from quotad.ledger.state import ids


@cython.final
cdef class Ids:
    cdef State state

    def __init__(self, starts):
        """Takes the sequence number and encoded Started of every start, in order."""
        cdef const Started* started
        self.state = State()
        for sequence, encoded in starts:
            started = decode_Started(text_of(encoded), self.state.arena)
            if started.secret.size:
                self.state.set_secret(started.secret)
            self.state.begin_start(sequence, started.nonce)
        self.state.sequence = 2**56

    def receipt_id(self, int64_t sequence):
        self.state.arena.reset()
        return to_str(write_receipt_id(self.state, sequence, self.state.arena))

    def reservation_id(self, int64_t sequence):
        return ids.reservation_id(self.state, sequence)

    def receipt_sequence(self, str id):
        return ids.receipt_sequence(self.state, id)

    def reservation_sequence(self, str id):
        cdef bytes encoded = id.encode()
        return read_reservation_id(self.state, text_of(encoded))


def starts_of(State state not None):
    """What `Ids` takes, from a loaded snapshot."""
    return [
        (sequence, journal_pb2.Started(nonce=nonce, secret=state.secret_bytes).SerializeToString())
        for sequence, nonce in zip(state.start_sequences, state.start_nonces)
    ]
