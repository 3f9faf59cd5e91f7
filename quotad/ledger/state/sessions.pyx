"""The caps on agents' runs. A session with no open hold stands in a line, from whose old end it is forgotten.

To change one, `wake` it, change it, and let it `rest`.
"""

cimport cython

from quotad.ledger.containers.table cimport find as find_entry
from quotad.ledger.containers.table cimport find_next


@cython.final
@cython.no_gc
cdef class Session(Entry):
    pass


def hash_of(Session session):
    return session.key, session.more_key


@cython.final
cdef class Sessions:
    def __cinit__(self):
        self.table = Table()

    def __len__(self):
        return self.table.size

    cdef Session find(self, Digest id):
        cdef Session session = <Session>find_entry(self.table, id.low)
        while session is not None and session.more_key != <uint32_t>id.high:
            session = <Session>find_next(session)
        return session

    cdef Session add(self, Digest id, uint32_t tenant):
        """It is awake, and has no limit."""
        cdef Session session = Session.__new__(Session)
        session.key, session.more_key, session.tenant, session.limit = id.low, <uint32_t>id.high, tenant, INT64_MAX
        self.table.add(session)
        return session

    cdef void wake(self, Session session) noexcept:
        if session.open_holds:
            return
        cdef IdleLine* line = &self.idle[session.expired_holds > 0]
        if session.older == NULL:
            line.oldest = session.newer
        else:
            (<Session>session.older).newer = session.newer
        if session.newer == NULL:
            line.newest = session.older
        else:
            (<Session>session.newer).older = session.older
        session.idle_since_ms = 0

    cdef void rest(self, Session session, int64_t now_ms) noexcept:
        if session.open_holds:
            return
        cdef IdleLine* line = &self.idle[session.expired_holds > 0]
        session.older, session.newer, session.idle_since_ms = line.newest, NULL, now_ms
        if line.newest == NULL:
            line.oldest = <PyObject*>session
        else:
            (<Session>line.newest).newer = <PyObject*>session
        line.newest = <PyObject*>session

    cdef int64_t count_idle(self, bint with_expired, int64_t since_ms, int64_t most) noexcept:
        """How many at the old end of a line have been idle since then."""
        cdef PyObject* session = self.idle[with_expired].oldest
        cdef int64_t count = 0
        while session != NULL and count < most and (<Session>session).idle_since_ms <= since_ms:
            session = (<Session>session).newer
            count += 1
        return count

    cdef Session forget_oldest(self, bint with_expired):
        if self.idle[with_expired].oldest == NULL:
            raise RuntimeError("there is no idle session to forget")
        cdef Session session = <Session>self.idle[with_expired].oldest
        self.wake(session)
        self.table.remove(session)
        return session

    cdef list in_order(self):
        """Each line from its old end, and then those with open holds."""
        cdef list sessions = []
        cdef PyObject* session
        cdef int line
        for line in range(2):
            session = self.idle[line].oldest
            while session != NULL:
                sessions.append(<object>session)
                session = (<Session>session).newer
        return sessions + sorted([each for each in self.table.entries() if (<Session>each).open_holds], key=hash_of)
