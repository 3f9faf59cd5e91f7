"""Containers for millions of small objects.

A dict would box every key and rehash all at once, which stalls traffic. Table links entries through their own fields
and grows by linear hashing, one bucket at a time.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport calloc, free, realloc


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept


cdef enum:
    FIRST_BUCKETS = 64
    SPLITS_AHEAD = 16


@cython.no_gc
cdef class Entry:
    """Belongs to at most one Table."""


@cython.final
@cython.no_gc
cdef class Table:
    def __cinit__(self):
        self.buckets = <PyObject**>calloc(2 * FIRST_BUCKETS, sizeof(PyObject*))
        if self.buckets == NULL:
            raise MemoryError
        self.bucket_count = FIRST_BUCKETS
        self.low_mask = FIRST_BUCKETS - 1

    def __dealloc__(self):
        cdef size_t index
        cdef PyObject* entry
        for index in range(self.bucket_count):
            while self.buckets[index] != NULL:
                entry = self.buckets[index]
                self.buckets[index] = (<Entry>entry).next_in_bucket
                Py_DECREF(<object>entry)
        free(self.buckets)

    cdef int add(self, Entry entry) except -1:
        if 3 * self.size >= 2 * self.bucket_count:
            self.split_bucket()
            self.split_bucket()
        cdef PyObject** bucket = bucket_of(self, entry.key)
        Py_INCREF(entry)
        entry.next_in_bucket = bucket[0]
        bucket[0] = <PyObject*>entry
        self.size += 1
        return 0

    cdef int remove(self, Entry entry) except -1:
        cdef PyObject** link = bucket_of(self, entry.key)
        while link[0] != <PyObject*>entry:
            if link[0] == NULL:
                raise RuntimeError("the entry is not in the table")
            link = &(<Entry>link[0]).next_in_bucket
        link[0] = entry.next_in_bucket
        self.size -= 1
        Py_DECREF(entry)
        return 0

    cdef int split_bucket(self) except -1:
        cdef PyObject** larger
        if self.bucket_count == 2 * (self.low_mask + 1):
            larger = <PyObject**>realloc(self.buckets, 2 * self.bucket_count * sizeof(PyObject*))
            if larger == NULL:
                raise MemoryError
            self.buckets = larger
            self.low_mask = self.bucket_count - 1
        cdef PyObject** bucket = &self.buckets[self.bucket_count & self.low_mask]
        cdef PyObject* following = bucket[0]
        cdef PyObject* entry
        prefetch(self.buckets[(self.bucket_count + SPLITS_AHEAD) & self.low_mask])
        bucket[0] = self.buckets[self.bucket_count] = NULL
        self.bucket_count += 1
        while following != NULL:
            entry = following
            following = (<Entry>entry).next_in_bucket
            bucket = bucket_of(self, (<Entry>entry).key)
            (<Entry>entry).next_in_bucket = bucket[0]
            bucket[0] = entry
        return 0

    cdef list entries(self):
        cdef list found = []
        cdef size_t index
        cdef PyObject* entry
        for index in range(self.bucket_count):
            entry = self.buckets[index]
            while entry != NULL:
                found.append(<object>entry)
                entry = (<Entry>entry).next_in_bucket
        return found


@cython.final
cdef class Queue:
    """First in, first out, without a deque's method calls. Append to `items`; the oldest is at `head`."""

    def __cinit__(self):
        self.items = []

    cdef object pop(self):
        oldest = self.items[self.head]
        self.items[self.head] = None
        self.head += 1
        if 8 * self.head > len(self.items):
            del self.items[:self.head]
            self.head = 0
        return oldest
