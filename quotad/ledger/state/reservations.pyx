"""What the ledger remembers of each request, and the index of unsettled reservations by id, age and deadline.

Most holds last equally long, and so fall due in turn, oldest first. Only the others go in the heap of deadlines.
"""

cimport cython
from cpython.list cimport PyList_GET_SIZE
from cpython.sequence cimport PySequence_Fast_ITEMS

from quotad.ledger.containers.table cimport find

cdef enum:
    IN_TURN = 0x7FFFFFFF
    # A longer hold, if it stood in turn, would send every later one to the heap while it lasted.
    LONGEST_TURN_MS = 3_600_000


@cython.final
@cython.no_gc
cdef class Request(Entry):
    pass


@cython.final
@cython.no_gc
cdef class Reservation(Entry):
    pass


cdef inline bint is_sooner(PyObject* left, PyObject* right) noexcept:
    if (<Reservation>left).deadline_ms != (<Reservation>right).deadline_ms:
        return (<Reservation>left).deadline_ms < (<Reservation>right).deadline_ms
    return (<Reservation>left).key < (<Reservation>right).key


cdef inline void place(PyObject** heap, size_t index, PyObject* reservation) noexcept:
    heap[index] = reservation
    (<Reservation>reservation).heap_index = index


@cython.final
@cython.no_gc
cdef class Reservations:
    def __cinit__(self):
        self.by_sequence = Table()
        self.by_deadline = []  # A binary heap.

    cdef int add(self, Reservation reservation) except -1:
        self.by_sequence.add(reservation)
        reservation.older = self.newest
        if self.newest == NULL:
            self.oldest = <PyObject*>reservation
        else:
            (<Reservation>self.newest).newer = <PyObject*>reservation
        self.newest = <PyObject*>reservation
        reservation.heap_index = IN_TURN
        if self.first_in_turn == NULL:
            self.first_in_turn, self.last_turn_ms = self.newest, reservation.deadline_ms
        if self.last_turn_ms <= reservation.deadline_ms <= reservation.created_ms + LONGEST_TURN_MS:
            self.last_turn_ms = reservation.deadline_ms
            return 0
        return self.reschedule(reservation)

    cdef int remove(self, Reservation reservation) except -1:
        if reservation.older == NULL:
            self.oldest = reservation.newer
        else:
            (<Reservation>reservation.older).newer = reservation.newer
        if reservation.newer == NULL:
            self.newest = reservation.older
        else:
            (<Reservation>reservation.newer).older = reservation.older
        cdef Reservation last
        if reservation.heap_index == IN_TURN:
            self.leave_turn(reservation)
        else:
            last = self.by_deadline.pop()
            if last is not reservation:
                last.heap_index = reservation.heap_index
                self.by_deadline[last.heap_index] = last
                self.sift(last)
        return self.by_sequence.remove(reservation)

    cdef int reschedule(self, Reservation reservation) except -1:
        """Call it after a deadline changed."""
        if reservation.heap_index == IN_TURN:
            self.leave_turn(reservation)
            reservation.heap_index = len(self.by_deadline)
            self.by_deadline.append(reservation)
        self.sift(reservation)
        return 0

    cdef void leave_turn(self, Reservation reservation) noexcept:
        if self.first_in_turn != <PyObject*>reservation:
            return
        self.first_in_turn = reservation.newer
        while self.first_in_turn != NULL and (<Reservation>self.first_in_turn).heap_index != IN_TURN:
            self.first_in_turn = (<Reservation>self.first_in_turn).newer

    cdef void sift(self, Reservation reservation) noexcept:
        """Restores the heap's order. It only permutes, so reference counts stay right."""
        cdef PyObject** heap = PySequence_Fast_ITEMS(self.by_deadline)
        cdef PyObject* moving = <PyObject*>reservation
        cdef size_t child, size = PyList_GET_SIZE(self.by_deadline), index = reservation.heap_index
        while index and is_sooner(moving, heap[(index - 1) >> 1]):
            place(heap, index, heap[(index - 1) >> 1])
            index = (index - 1) >> 1
        while 2 * index + 1 < size:
            child = 2 * index + 1
            if child + 1 < size and is_sooner(heap[child + 1], heap[child]):
                child += 1
            if not is_sooner(heap[child], moving):
                break
            place(heap, index, heap[child])
            index = child
        place(heap, index, moving)

    cdef Reservation due(self, int64_t now_ms):
        cdef PyObject* soonest = self.first_in_turn
        cdef PyObject** heap = PySequence_Fast_ITEMS(self.by_deadline)
        if PyList_GET_SIZE(self.by_deadline) and (soonest == NULL or is_sooner(heap[0], soonest)):
            soonest = heap[0]
        return None if soonest == NULL or (<Reservation>soonest).deadline_ms > now_ms else <Reservation>soonest

    cdef Reservation following(self, Reservation reservation):
        """The next newer one, or None. The oldest follows None."""
        cdef PyObject* newer = self.oldest if reservation is None else reservation.newer
        return None if newer == NULL else <Reservation>newer

    def __len__(self):
        return self.by_sequence.size

    def after(self, uint64_t sequence, Py_ssize_t count):
        """The oldest `count` of those made after `sequence`."""
        cdef Reservation reservation = self.following(<Reservation>find(self.by_sequence, sequence))
        cdef list found = []
        while reservation is not None and len(found) < count:
            if reservation.key > sequence:
                found.append(reservation)
            reservation = self.following(reservation)
        return found
