"""Describes the public services as OpenAPI 3.1, as the HTTP port serves them, with the protos' comments."""

import json
from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    MethodDescriptorProto,
)

PACKAGE = "quotad.v1"
# Field numbers in descriptor.proto, by which protoc says where a comment belongs.
MESSAGES, ENUMS, SERVICES, MEMBERS, NESTED_MESSAGES, NESTED_ENUMS = 4, 5, 6, 2, 3, 4

Schema = dict[str, Any]
Place = tuple[int, ...]

SCALARS: dict[str, Schema] = {
    "bool": {"type": "boolean"},
    "string": {"type": "string"},
    "bytes": {"type": "string", "contentEncoding": "base64"},
    "double": {"type": "number"},
    "float": {"type": "number"},
}
NARROW = {"type": "integer"}
WIDE = {"type": ["string", "integer"], "format": "int64", "pattern": "^-?[0-9]+$"}
WELL_KNOWN: dict[str, Schema] = {
    ".google.protobuf.Duration": {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]{1,9})?s$"},
    ".google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    ".google.protobuf.FieldMask": {"type": "string"},
}
ERROR = {
    "type": "object",
    "required": ["code", "message"],
    "properties": {
        "code": {"type": "string", "description": "The gRPC status, in lower case."},
        "message": {"type": "string"},
        "reason": {"type": "string", "description": "An ErrorReason, less its prefix."},
        "metadata": {"type": "object", "additionalProperties": {"type": "string"}},
        "retry_after_ms": {"type": "integer", "description": "When waiting will help, how long."},
        "details": {"type": "array", "items": {"type": "object"}, "description": "For Connect clients."},
    },
}
REFUSAL = {
    "description": "A refusal.",
    "headers": {"Retry-After": {"description": "When waiting will help, how many seconds.", "schema": NARROW}},
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ConnectError"}}},
}


def write_openapi(descriptors: FileDescriptorSet) -> str:
    files = [_File(file) for file in descriptors.file if file.package == PACKAGE]
    document = {
        "openapi": "3.1.0",
        "info": {
            "title": "quotad",
            "version": "v1",
            "description": "The Connect protocol. In a response, a 64-bit integer is a string.",
        },
        "security": [{"token": []}],
        "tags": [tag for file in files for tag in file.tags()],
        "paths": {path: {"post": operation} for file in files for path, operation in file.operations()},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Refusal": REFUSAL},
            "schemas": {"ConnectError": ERROR, **{name: schema for file in files for name, schema in file.schemas()}},
        },
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


class _File:
    def __init__(self, file: FileDescriptorProto) -> None:
        self._file = file
        self._comments = {
            tuple(place.path): " ".join((place.leading_comments + place.trailing_comments).split())
            for place in file.source_code_info.location
        }

    def tags(self) -> Iterator[Schema]:
        for index, service in enumerate(self._file.service):
            yield self._described({"name": service.name}, (SERVICES, index))

    def operations(self) -> Iterator[tuple[str, Schema]]:
        for index, service in enumerate(self._file.service):
            for number, rpc in enumerate(service.method):
                operation = {"operationId": rpc.name, "tags": [service.name], **_exchange(rpc)}
                place = SERVICES, index, MEMBERS, number
                yield f"/{PACKAGE}.{service.name}/{rpc.name}", self._described(operation, place)

    def schemas(self) -> Iterator[tuple[str, Schema]]:
        for index, message in enumerate(self._file.message_type):
            yield from self._message(message.name, message, (MESSAGES, index))
        for index, enum in enumerate(self._file.enum_type):
            yield enum.name, self._enum(enum, (ENUMS, index))

    def _message(self, name: str, message: DescriptorProto, place: Place) -> Iterator[tuple[str, Schema]]:
        properties = {
            field.name: self._described(_field(field, message), (*place, MEMBERS, number))
            for number, field in enumerate(message.field)
        }
        yield name, self._described({"type": "object", "properties": properties}, place)
        for index, nested in enumerate(message.nested_type):
            if not nested.options.map_entry:
                yield from self._message(f"{name}.{nested.name}", nested, (*place, NESTED_MESSAGES, index))
        for index, enum in enumerate(message.enum_type):
            yield f"{name}.{enum.name}", self._enum(enum, (*place, NESTED_ENUMS, index))

    def _enum(self, enum: EnumDescriptorProto, place: Place) -> Schema:
        meanings = {value.name: self._comments[*place, MEMBERS, index] for index, value in enumerate(enum.value)}
        lines = [self._comments[place], "", *(f"- `{name}`: {text}" for name, text in meanings.items() if text)]
        return {"type": "string", "enum": list(meanings), "description": "\n".join(lines).strip()}

    def _described(self, schema: Schema, place: Place) -> Schema:
        return {**schema, "description": self._comments[place]} if self._comments[place] else schema


def _exchange(rpc: MethodDescriptorProto) -> Schema:
    content_type, meaning = "application/json", "The answer."
    if rpc.server_streaming:
        content_type = "application/connect+json"
        meaning = "A stream of these. Each message, the request too, follows a byte of flags and four of length."
    return {
        "requestBody": {"required": True, "content": {content_type: {"schema": _named(rpc.input_type)}}},
        "responses": {
            "200": {"description": meaning, "content": {content_type: {"schema": _named(rpc.output_type)}}},
            "default": {"$ref": "#/components/responses/Refusal"},
        },
    }


def _field(field: FieldDescriptorProto, owner: DescriptorProto) -> Schema:
    for entry in owner.nested_type:
        if entry.options.map_entry and field.type_name.endswith(f".{entry.name}"):
            return {"type": "object", "additionalProperties": _field(entry.field[1], entry)}
    kind = field.Type.Name(field.type).removeprefix("TYPE_").lower()
    one = _named(field.type_name) if field.type_name else SCALARS.get(kind, WIDE if kind.endswith("64") else NARROW)
    return {"type": "array", "items": one} if field.label == field.LABEL_REPEATED else one


def _named(type_name: str) -> Schema:
    if type_name.startswith(f".{PACKAGE}."):
        return {"$ref": f"#/components/schemas/{type_name.removeprefix(f'.{PACKAGE}.')}"}
    return WELL_KNOWN.get(type_name, {})
