"""Reduces protobuf descriptors to what the codec generator needs."""

import keyword
from dataclasses import dataclass

from google.protobuf.descriptor_pb2 import DescriptorProto, EnumDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Descriptor

VARINT, FIXED64, DELIMITED = 0, 1, 2

# Protobuf type -> C type, wire type, and the suffix of its read_ function.
SCALARS = {
    Descriptor.TYPE_BOOL: ("bint", VARINT, "varint"),
    Descriptor.TYPE_ENUM: ("int32_t", VARINT, "varint"),
    Descriptor.TYPE_INT32: ("int32_t", VARINT, "varint"),
    Descriptor.TYPE_INT64: ("int64_t", VARINT, "varint"),
    Descriptor.TYPE_UINT32: ("uint32_t", VARINT, "varint"),
    Descriptor.TYPE_UINT64: ("uint64_t", VARINT, "varint"),
    Descriptor.TYPE_FIXED64: ("uint64_t", FIXED64, "fixed64"),
    Descriptor.TYPE_STRING: ("Text", DELIMITED, "string"),
    Descriptor.TYPE_BYTES: ("Text", DELIMITED, "bytes"),
}


@dataclass(frozen=True)
class Field:
    name: str
    tag: int
    c_type: str
    kind: str  # varint, fixed64, string, bytes or message
    repeated: bool
    is_map: bool
    always_written: bool  # The key or value of a map entry.
    optional: bool  # A scalar that tracks whether it is set.
    rivals: tuple[str, ...]  # The other fields of its oneof.

    @property
    def packed_tag(self) -> int | None:
        """Repeated numbers are written as one run under this tag, and read both so and one by one."""
        return self.tag & ~7 | DELIMITED if self.repeated and self.tag & 7 != DELIMITED else None


@dataclass(frozen=True)
class Message:
    full_name: str
    name: str
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Schema:
    messages: tuple[Message, ...]
    enums: tuple[EnumDescriptorProto, ...]


def read_schema(descriptors: FileDescriptorSet, hot_files: set[str], hot_messages: set[str]) -> Schema:
    known: dict[str, DescriptorProto] = {}
    names: dict[str, str] = {}
    waiting = sorted(hot_messages)
    for file in descriptors.file:
        prefix = "Rpc" if file.package == "google.rpc" else ""
        for message in file.message_type:
            full_name = f".{file.package}.{message.name}"
            known[full_name], names[full_name] = message, prefix + message.name
            for nested in message.nested_type:
                known[f"{full_name}.{nested.name}"] = nested
                names[f"{full_name}.{nested.name}"] = _nested_name(prefix + message.name, nested)
            if file.name in hot_files:
                waiting.append(full_name)

    messages: dict[str, Message] = {}
    while waiting:
        full_name = waiting.pop()
        descriptor = known[full_name]
        if names[full_name] not in messages:
            ordered = sorted(descriptor.field, key=lambda field: field.number)
            fields = tuple(_read_field(field, descriptor, known, names) for field in ordered)
            messages[names[full_name]] = Message(full_name[1:], names[full_name], fields)
            waiting += [field.type_name for field in ordered if field.type == Descriptor.TYPE_MESSAGE]
        elif not descriptor.options.map_entry and messages[names[full_name]].full_name != full_name[1:]:
            raise ValueError(f"two messages are named {names[full_name]}")
    enums = (enum for file in descriptors.file if file.package.startswith("quotad.") for enum in file.enum_type)
    return Schema(tuple(messages[name] for name in sorted(messages)), tuple(enums))


def _nested_name(outer: str, nested: DescriptorProto) -> str:
    """Maps of one scalar type share a struct: StringEntry, Int64Entry."""
    if not nested.options.map_entry:
        return outer + nested.name
    key, value = nested.field
    if key.type != Descriptor.TYPE_STRING or value.type == Descriptor.TYPE_MESSAGE:
        return outer + nested.name
    return Descriptor.Type.Name(value.type).removeprefix("TYPE_").title() + "Entry"


def _read_field(
    field: Descriptor, owner: DescriptorProto, known: dict[str, DescriptorProto], names: dict[str, str]
) -> Field:
    is_message = field.type == Descriptor.TYPE_MESSAGE
    c_type, wire_type, kind = (names[field.type_name], DELIMITED, "message") if is_message else SCALARS[field.type]
    repeated = field.label == Descriptor.LABEL_REPEATED
    is_map = is_message and known[field.type_name].options.map_entry
    in_oneof = field.HasField("oneof_index") and not field.proto3_optional
    if (in_oneof and not is_message) or (is_map and known[field.type_name].field[0].type != Descriptor.TYPE_STRING):
        raise ValueError(f"{owner.name}.{field.name}: the codec has no scalar oneofs or maps keyed by numbers")
    rivals = tuple(
        _c_name(other.name)
        for other in owner.field
        if in_oneof and other != field and other.HasField("oneof_index") and other.oneof_index == field.oneof_index
    )
    return Field(
        name=_c_name(field.name),
        tag=field.number << 3 | wire_type,
        c_type=c_type,
        kind=kind,
        repeated=repeated,
        is_map=is_map,
        always_written=owner.options.map_entry,
        optional=field.proto3_optional and not is_message,
        rivals=rivals,
    )


def _c_name(name: str) -> str:
    return name + "_" if keyword.iskeyword(name) else name
