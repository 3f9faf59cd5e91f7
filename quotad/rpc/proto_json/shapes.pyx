"""What the reader and the writer need to know of a message, taken from its descriptor."""

cimport cython

from quotad.codec.wire cimport DELIMITED, FIXED64, VARINT

from google.protobuf.descriptor import FieldDescriptor

from quotad.rpc.proto_json.well_known import TEXT_FORMS

cdef dict KINDS = {
    FieldDescriptor.TYPE_INT32: (INTEGER, VARINT),
    FieldDescriptor.TYPE_INT64: (INTEGER, VARINT),
    FieldDescriptor.TYPE_UINT32: (INTEGER, VARINT),
    FieldDescriptor.TYPE_UINT64: (INTEGER, VARINT),
    FieldDescriptor.TYPE_FIXED64: (INTEGER, FIXED64),
    FieldDescriptor.TYPE_BOOL: (BOOL, VARINT),
    FieldDescriptor.TYPE_ENUM: (ENUM, VARINT),
    FieldDescriptor.TYPE_STRING: (STRING, DELIMITED),
    FieldDescriptor.TYPE_BYTES: (BYTES, DELIMITED),
    FieldDescriptor.TYPE_MESSAGE: (MESSAGE, DELIMITED),
}


class Unsupported(Exception):
    """The message has a type of field that only the protobuf library converts."""


@cython.final
cdef class Shape:
    pass


@cython.final
cdef class Field:
    pass


cdef dict finished = {}


def shape_of(message):
    cdef dict made = dict(finished)
    cdef Shape shape = build(message, made)
    finished.update(made)
    return shape


cdef Shape build(object message, dict made):
    if message in made:
        return made[message]
    is_special = message.full_name.startswith("google.protobuf.") and message.full_name not in TEXT_FORMS
    if is_special or len(message.fields) > 64:
        raise Unsupported(message.full_name)
    cdef Shape shape = Shape()
    made[message] = shape
    shape.name = message.name
    shape.from_text, shape.to_text = TEXT_FORMS.get(message.full_name, (None, None))
    shape.fields, shape.by_name, shape.by_number = [], {}, {}
    for described in message.fields:
        field = field_of(described, made)
        shape.fields.append(field)
        shape.by_name[described.name.encode()] = shape.by_name[described.json_name.encode()] = field
        shape.by_number[described.number] = field
    return shape


cdef Field field_of(object described, dict made):
    is_key = described.containing_type.GetOptions().map_entry and described.name == "key"
    if described.type not in KINDS or (is_key and described.type != described.TYPE_STRING):
        raise Unsupported(described.full_name)
    cdef Field field = Field()
    field.name, field.label = described.name, f'"{described.name}":'.encode()
    field.kind, wire_type = KINDS[described.type]
    field.tag, field.bit = described.number << 3 | wire_type, 1 << described.index
    if described.containing_oneof:
        field.rivals = sum([1 << rival.index for rival in described.containing_oneof.fields])
    field.repeated = described.is_repeated
    field.is_signed = described.cpp_type not in (described.CPPTYPE_UINT32, described.CPPTYPE_UINT64)
    field.is_wide = described.cpp_type in (described.CPPTYPE_INT64, described.CPPTYPE_UINT64)
    if field.kind == MESSAGE:
        field.shape, field.is_map = build(described.message_type, made), described.message_type.GetOptions().map_entry
    elif field.kind == ENUM:
        field.enum_numbers = {value.name.encode(): value.number for value in described.enum_type.values}
        field.enum_names = {number: b'"%s"' % name for name, number in field.enum_numbers.items()}
    if field.repeated:
        field.zero = b"{}" if field.is_map else b"[]"
    elif not described.has_presence:
        field.zero = zero_of(field)
    return field


cdef bytes zero_of(Field field):
    if field.kind == INTEGER:
        return b'"0"' if field.is_wide else b"0"
    if field.kind == ENUM:
        return field.enum_names[0]
    return b"false" if field.kind == BOOL else b'""'
