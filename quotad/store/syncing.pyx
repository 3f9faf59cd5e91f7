"""Writes and syncs a file on a thread that never takes the GIL, so that the event loop goes on deciding."""

cimport cython
from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t
from posix.unistd cimport close, pwrite, read, write

import os
import threading

cdef extern from * nogil:
    """
    #include <fcntl.h>
    #include <unistd.h>
    #ifdef F_FULLFSYNC
    #define sync_data(descriptor) fcntl(descriptor, F_FULLFSYNC)
    #else
    #define sync_data(descriptor) fdatasync(descriptor)
    #endif
    """
    int sync_data(int descriptor)


cdef struct Piece:
    int descriptor
    const char* data
    size_t size
    int64_t offset


cdef int write_piece(Piece piece) noexcept nogil:
    """Returns an errno, or 0."""
    cdef ssize_t written
    while piece.size:
        written = pwrite(piece.descriptor, piece.data, piece.size, piece.offset)
        if written >= 0:
            piece.data += written
            piece.size -= written
            piece.offset += written
        elif errno != EINTR:
            return errno
    return 0


@cython.final
cdef class Syncer:
    """One job at a time: write `content`, sync it, and only then write `note` at the start of another file."""

    cdef Piece content, note
    cdef object borrowed, thread
    cdef int orders, ordered, reports
    cdef readonly int reported  # Readable once the job that was begun has ended.

    def __init__(self):
        self.ordered, self.orders = os.pipe()
        self.reported, self.reports = os.pipe()
        os.set_blocking(self.reported, False)
        self.thread = threading.Thread(target=self.serve, name="journal", daemon=True)
        self.thread.start()

    def begin(self, int file, bytes content not None, int64_t offset, int note_file, bytes note not None):
        cdef unsigned char order = 0
        self.borrowed = content, note
        self.content = Piece(file, content, len(content), offset)
        self.note = Piece(note_file, note, len(note), 0)
        if write(self.orders, &order, 1) != 1:
            raise OSError(errno, os.strerror(errno))

    def outcome(self):
        """The job's errno, 0 if it succeeded, or None if it has not ended. It is given once."""
        cdef int error
        if read(self.reported, &error, sizeof(error)) != sizeof(error):
            return None
        self.borrowed = None
        return error

    def close(self):
        """Waits for the job in hand."""
        close(self.orders)
        self.thread.join()
        for descriptor in (self.ordered, self.reports, self.reported):
            close(descriptor)

    def serve(self):
        cdef unsigned char order
        cdef ssize_t count
        cdef int error
        with nogil:
            while True:
                count = read(self.ordered, &order, 1)
                if count == 1:
                    error = self.work()
                    count = write(self.reports, &error, sizeof(error))
                elif count == 0 or errno != EINTR:
                    break

    cdef int work(self) noexcept nogil:
        cdef int error = write_piece(self.content)
        if error:
            return error
        if sync_data(self.content.descriptor) == -1:
            return errno
        return write_piece(self.note)
