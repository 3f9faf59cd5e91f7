"""A set of sequence numbers that takes two bytes for each where they are sparse, and a bit where they are dense.

A page covers 65,536 numbers. It is a sorted array of their low halves until that is as large as a bitmap.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memmove

cdef enum:
    PAGE_BITS = 16
    BITMAP_BYTES = 8192
    PAGE_OVERHEAD_BYTES = 192


cdef inline uint16_t* array_of(bytearray page) noexcept:
    return <uint16_t*>PyByteArray_AS_STRING(page)


cdef inline uint8_t* byte_for(bytearray bitmap, uint16_t low) noexcept:
    return <uint8_t*>PyByteArray_AS_STRING(bitmap) + (low >> 3)


cdef Py_ssize_t place_of(bytearray page, uint16_t low) except -1:
    """The index of the first entry that is not below `low`."""
    cdef Py_ssize_t middle, start = 0, end = len(page) // 2
    while start < end:
        middle = (start + end) >> 1
        if array_of(page)[middle] < low:
            start = middle + 1
        else:
            end = middle
    return start


cdef bytearray bitmap_of(bytearray page):
    cdef bytearray bitmap = bytearray(BITMAP_BYTES)
    cdef uint16_t low
    for low in array_of(page)[:len(page) // 2]:
        byte_for(bitmap, low)[0] |= 1 << (low & 7)
    return bitmap


@cython.final
cdef class SequenceSet:
    def __cinit__(self):
        self.pages = {}

    cdef bint has(self, int64_t sequence) except -1:
        cdef bytearray page = self.pages.get(sequence >> PAGE_BITS)
        cdef uint16_t low = <uint16_t>sequence
        if page is None:
            return False
        if len(page) == BITMAP_BYTES:
            return byte_for(page, low)[0] >> (low & 7) & 1
        cdef Py_ssize_t index = place_of(page, low)
        return index < len(page) // 2 and array_of(page)[index] == low

    cdef int add(self, int64_t sequence) except -1:
        """It must not be in the set."""
        cdef int64_t number = sequence >> PAGE_BITS
        cdef uint16_t low = <uint16_t>sequence
        if number not in self.pages:
            self.restore(number, b"")
        cdef bytearray page = self.pages[number]
        if len(page) == BITMAP_BYTES:
            byte_for(page, low)[0] |= 1 << (low & 7)
            return 0
        cdef Py_ssize_t index = place_of(page, low), count = len(page) // 2
        PyByteArray_Resize(page, 2 * count + 2)
        memmove(array_of(page) + index + 1, array_of(page) + index, 2 * (count - index))
        array_of(page)[index] = low
        self.size += 2
        if len(page) == BITMAP_BYTES:
            self.pages[number] = bitmap_of(page)
        return 0

    cdef int remove(self, int64_t sequence) except -1:
        """It must be in the set."""
        cdef bytearray page = self.pages[sequence >> PAGE_BITS]
        cdef uint16_t low = <uint16_t>sequence
        if len(page) == BITMAP_BYTES:
            byte_for(page, low)[0] &= ~(1 << (low & 7))
            return 0
        cdef Py_ssize_t index = place_of(page, low)
        del page[2 * index:2 * index + 2]
        self.size -= 2
        return 0

    cdef int restore(self, int64_t number, bytes page) except -1:
        if len(page) > BITMAP_BYTES or len(page) % 2:
            raise RuntimeError(f"a page of sequence numbers cannot have {len(page)} bytes")
        self.pages[number] = bytearray(page)
        self.size += PAGE_OVERHEAD_BYTES + len(page)
        return 0

    cdef int64_t drop_oldest_page(self) except -1:
        """Returns the last number that it covered."""
        cdef int64_t number = next(iter(self.pages))
        self.size -= PAGE_OVERHEAD_BYTES + len(self.pages.pop(number))
        return ((number + 1) << PAGE_BITS) - 1

    cdef int64_t highest(self) except -1:
        """0 if it is empty."""
        cdef bytearray page
        cdef int64_t number, above
        for number in sorted(self.pages, reverse=True):
            page = self.pages[number]
            if len(page) == BITMAP_BYTES:
                above = int.from_bytes(page, "little").bit_length()
            else:
                above = array_of(page)[len(page) // 2 - 1] + 1 if page else 0
            if above:
                return (number << PAGE_BITS) + above - 1
        return 0
