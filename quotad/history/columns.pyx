"""Collects rows in Arrow's columnar layout, which DuckDB loads in bulk."""

cimport cython

from quotad.codec.memory cimport append, text_at, text_of

import nanoarrow

cdef dict ARROW_TYPES = {
    "BIGINT": nanoarrow.int64(),
    "VARCHAR": nanoarrow.large_string(),
    "BLOB": nanoarrow.large_binary(),
    "VARCHAR[]": nanoarrow.large_list(nanoarrow.large_string()),
}


cdef inline int append_number(Buffer buffer, int64_t number) except -1:
    return append(buffer, text_at(<char*>&number, sizeof(number)))


@cython.final
cdef class Column:
    def __cinit__(self, str kind):
        self.kind, self.numbers, self.content = kind, Buffer(), Buffer()
        self.items = Column("VARCHAR") if kind == "VARCHAR[]" else None
        if kind != "BIGINT":
            append_number(self.numbers, 0)

    cdef int add_number(self, int64_t number) except -1:
        self.length += 1
        return append_number(self.numbers, number)

    cdef int add_text(self, Text text) except -1:
        append(self.content, text)
        return self.add_number(self.content.size)

    cdef int end_list(self) except -1:
        return self.add_number(self.items.length)

    def take(self):
        buffers = [None, self.numbers.take()] + ([self.content.take()] if self.kind in ("VARCHAR", "BLOB") else [])
        children = [] if self.items is None else [self.items.take()]
        return nanoarrow.c_array_from_buffers(ARROW_TYPES[self.kind], self.length, buffers, children=children)


@cython.final
cdef class Rows:
    def __cinit__(self, dict kinds not None):
        self.by_name = {name: Column(kind) for name, kind in kinds.items()}
        self.columns = list(self.by_name.values())

    def __len__(self):
        return (<Column>self.columns[0]).length

    cdef Column next_column(self):
        cdef Column column = <Column>self.columns[self.next_index]
        self.next_index = 0 if self.next_index + 1 == len(self.columns) else self.next_index + 1
        return column

    cdef Rows number(self, int64_t number):
        self.next_column().add_number(number)
        return self

    cdef Rows text(self, Text text):
        self.next_column().add_text(text)
        return self

    def add(self, *values):
        """A row of numbers and bytes."""
        for value in values:
            if isinstance(value, bytes):
                self.text(text_of(value))
            else:
                self.number(value)

    def take(self):
        """All the rows, as an Arrow array. Nothing can be added afterwards."""
        arrays = {name: column.take() for name, column in self.by_name.items()}
        schema = nanoarrow.struct({name: array.schema for name, array in arrays.items()})
        return nanoarrow.Array(nanoarrow.c_array_from_buffers(schema, len(self), [None], children=arrays.values()))
