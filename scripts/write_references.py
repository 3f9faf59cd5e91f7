"""Writes docs/reference/ from the protos' comments and the commands' help. `make docs` runs it."""

import importlib.resources
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

from quotad.cli import main

ROOT = Path(__file__).parents[1]
DIRECTORY = ROOT / "docs/reference"
NOTICE = "<!-- `make docs` writes this page. Edit {}. -->"
PACKAGE = ".quotad.v1."
# Field numbers in descriptor.proto, by which protoc says where a comment belongs.
MESSAGES, ENUMS, SERVICES, MEMBERS = 4, 5, 6, 2
SHARED_FLAGS = {("--data", "QUOTAD_DATA", "The daemon's data directory."), ("--json", "QUOTAD_JSON", "Print JSON.")}


def pages() -> dict[Path, str]:
    files = _read_protos()
    sections = {"api.md": _api(files), "errors.md": _errors(files), "cli.md": _cli()}
    return {DIRECTORY / name: "\n\n".join(filter(None, parts)) + "\n" for name, parts in sections.items()}


def _read_protos() -> list[FileDescriptorProto]:
    first = ROOT / "proto/quotad/v1/quota.proto"
    sources = sorted(first.parent.glob("*.proto"), key=lambda path: (path != first, path))
    includes = (ROOT / "proto", importlib.resources.files("grpc_tools") / "_proto")
    with tempfile.NamedTemporaryFile() as output:
        flags = [*(f"-I{path}" for path in includes), "--include_source_info", f"--descriptor_set_out={output.name}"]
        if protoc.main(["protoc", *flags, *map(str, sources)]):
            raise SystemExit("protoc failed")
        files = FileDescriptorSet.FromString(Path(output.name).read_bytes()).file
    return sorted(files, key=lambda file: sources.index(ROOT / "proto" / file.name))


def _comment(file: FileDescriptorProto, *path: int) -> str:
    place = next(place for place in file.source_code_info.location if tuple(place.path) == path)
    return _prose(place.leading_comments + place.trailing_comments)


def _api(files: list[FileDescriptorProto]) -> Iterator[str]:
    yield from ("# API", NOTICE.format("the comments in proto/"))
    yield "Package `quotad.v1`, from [`proto/`](../../proto/quotad/v1). Refusals have [their own page](errors.md)."
    for file in files:
        for index, service in enumerate(file.service):
            yield from (f"## {service.name}", _comment(file, SERVICES, index))
            rows = [
                (
                    call.name,
                    _link(call.input_type),
                    "stream of " * call.server_streaming + _link(call.output_type),
                    _comment(file, SERVICES, index, MEMBERS, number),
                )
                for number, call in enumerate(service.method)
            ]
            yield _table(("Call", "Takes", "Returns", "Does"), rows)
    for file in files:
        yield f"## {Path(file.name).name}"
        yield from _types(file, file.message_type, file.enum_type, (MESSAGES,), (ENUMS,))


def _types(file, messages, enums, message_path, enum_path, prefix="") -> Iterator[str]:
    for index, message in enumerate(messages):
        if message.options.map_entry:
            continue
        path, name = (*message_path, index), prefix + message.name
        rows = [
            (f"`{field.name}`", _type_of(field, message), _comment(file, *path, MEMBERS, number))
            for number, field in enumerate(message.field)
        ]
        yield from (f"### {name}", _comment(file, *path), _table(("Field", "Type", "Meaning"), rows) or "No fields.")
        yield from _types(file, message.nested_type, message.enum_type, (*path, 3), (*path, 4), f"{name}.")
    for index, enum in enumerate(enums):
        if enum.name != "ErrorReason":
            path = (*enum_path, index)
            rows = [(f"`{value.name}`", _comment(file, *path, MEMBERS, at)) for at, value in enumerate(enum.value)]
            yield from (f"### {prefix}{enum.name}", _comment(file, *path), _table(("Value", "Meaning"), rows))


def _type_of(field: FieldDescriptorProto, message: DescriptorProto) -> str:
    for entry in message.nested_type:
        if entry.options.map_entry and field.type_name.endswith(f".{entry.name}"):
            return "map of " + " to ".join(_type_of(part, entry) for part in entry.field)
    name = _link(field.type_name) if field.type_name else field.Type.Name(field.type).removeprefix("TYPE_").lower()
    if field.label == field.LABEL_REPEATED:
        return f"list of {name}"
    if field.proto3_optional:
        return f"optional {name}"
    return f"{name}, in oneof `{message.oneof_decl[field.oneof_index].name}`" if field.HasField("oneof_index") else name


def _link(type_name: str) -> str:
    if not type_name.startswith(PACKAGE):
        return type_name.removeprefix(".")
    name = type_name.removeprefix(PACKAGE)
    return f"[{name}](#{name.replace('.', '').lower()})"


def _errors(files: list[FileDescriptorProto]) -> Iterator[str]:
    [file] = [file for file in files if file.name.endswith("/errors.proto")]
    yield from ("# Error reasons", NOTICE.format("the comments in errors.proto"))
    yield (
        "A refusal is a gRPC error with a `google.rpc.ErrorInfo`, whose `reason` is one of these. In a Batch it is a\n"
        "[Status](api.md#status). See also [retries](../integrate/calls.md#retries) and [wire failures](grpc.md#calls)."
    )
    rows = [
        (f"`{value.name.removeprefix('ERROR_REASON_')}`", *_comment(file, ENUMS, 0, MEMBERS, index).split(": ", 1))
        for index, value in sorted(enumerate(file.enum_type[0].value), key=lambda pair: pair[1].number)
        if value.number
    ]
    yield _table(("Reason", "Status", "When"), rows)


def _cli() -> Iterator[str]:
    yield from ("# Commands", NOTICE.format("the commands' help in quotad/cli/"))
    yield (
        "`--data DIR` (`QUOTAD_DATA`) names the daemon's data directory, by default `quotad-data`. `--json`\n"
        "(`QUOTAD_JSON`) prints JSON. An AMOUNT is quota points, or dollars as `5usd` or `'$5'`."
    )
    yield from _command(main.make_context("quotad", [], resilient_parsing=True), "##")


def _command(context: click.Context, heading: str) -> Iterator[str]:
    command, shared, rows = context.command, [], []
    for option in command.params:
        if not isinstance(option, click.Option) or not (record := option.get_help_record(context)):
            continue
        if (option.opts[0], option.envvar, option.help) in SHARED_FLAGS:
            shared.append(f"[{record[0]}]")
        else:
            rows.append((f"`{record[0]}`", f"`{option.envvar}`" if option.envvar else "", _help(record[1])))
    usage = " ".join([context.command_path, *shared, *command.collect_usage_pieces(context)[0 if rows else 1 :]])
    yield from (f"{heading} {context.command_path}", f"`{usage}`")
    yield from map(_prose, (command.help or "").split("\n\n"))
    yield _table(("Flag", "Variable", "Meaning"), rows)
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            child = command.get_command(context, name)
            if child and not child.hidden:
                yield from _command(click.Context(child, context, name), "###" if context.parent else "##")


def _help(text: str) -> str:
    return _prose(text.replace('[default: ""]', ""))


def _prose(text: str) -> str:
    """One line, in which nothing outside backticks is taken for Markdown's emphasis or for HTML."""
    line = " ".join(text.replace("\b", "").split())
    return re.sub(r"(`[^`]*`)|[*<]", lambda found: found[1] or f"\\{found[0]}", line)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) if lines[1:] else ""


if __name__ == "__main__":
    DIRECTORY.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, "utf-8")
