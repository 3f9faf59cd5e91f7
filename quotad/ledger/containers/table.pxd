cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t


@cython.no_gc
cdef class Entry:
    cdef readonly uint64_t key
    cdef PyObject* next_in_bucket


@cython.final
@cython.no_gc
cdef class Table:
    cdef PyObject** buckets
    cdef size_t bucket_count
    cdef size_t low_mask
    cdef readonly size_t size

    cdef int add(self, Entry entry) except -1
    cdef int remove(self, Entry entry) except -1
    cdef int split_bucket(self) except -1
    cdef list entries(self)


@cython.final
cdef class Queue:
    cdef list items
    cdef Py_ssize_t head

    cdef object pop(self)


cdef inline PyObject** bucket_of(Table table, uint64_t key) noexcept:
    cdef size_t index = key & (2 * table.low_mask + 1)
    return &table.buckets[index if index < table.bucket_count else key & table.low_mask]


cdef inline PyObject* with_key(PyObject* entry, uint64_t key) noexcept:
    while entry != NULL and (<Entry>entry).key != key:
        entry = (<Entry>entry).next_in_bucket
    return entry


cdef inline Entry find(Table table, uint64_t key):
    cdef PyObject* found = with_key(bucket_of(table, key)[0], key)
    return None if found == NULL else <Entry>found


cdef inline Entry find_next(Entry entry):
    """Another entry with the same key, where keys are hashes."""
    cdef PyObject* found = with_key(entry.next_in_bucket, entry.key)
    return None if found == NULL else <Entry>found


cdef inline Py_ssize_t length(Queue queue) noexcept:
    return len(queue.items) - queue.head
