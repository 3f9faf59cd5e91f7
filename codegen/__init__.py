"""Build step: turns proto/ into Python modules, the Cython codec and the OpenAPI description."""

import importlib.resources
import os
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.rpc import status_pb2
from grpc_tools import protoc

from codegen.codec import write_codec
from codegen.constants import write_constants, write_token_fields
from codegen.openapi import write_openapi
from codegen.schema import read_schema

PROTO_ROOT = Path("proto")
CODEC = Path("quotad/codec/messages")
# The codec covers every message of these files, these single messages, and whatever they contain.
HOT_FILES = {"quotad/v1/quota.proto", "quotad/journal/v1/journal.proto", "quotad/journal/v1/snapshot.proto"}
HOT_MESSAGES = {".google.rpc.Status", ".google.rpc.ErrorInfo", ".google.rpc.RetryInfo"}


def generate() -> None:
    """Writes only the files whose text changes, so that nothing is recompiled needlessly."""
    sources = sorted(str(path) for path in PROTO_ROOT.rglob("*.proto"))
    with tempfile.TemporaryDirectory() as scratch:
        modules, descriptors = Path(scratch, "modules"), Path(scratch, "descriptors")
        modules.mkdir()
        outputs = ("python", "grpc_python", "mypy", "mypy_grpc")
        _protoc(*(f"--{output}_out={modules}" for output in outputs[:2]), *sources)
        _protoc(*(f"--{output}_out=quiet:{modules}" for output in outputs[2:]), *sources)
        _protoc(
            f"--descriptor_set_out={descriptors}",
            "--include_imports",
            "--include_source_info",
            *sources,
            "google/rpc/status.proto",
            "google/rpc/error_details.proto",
        )
        files = {path.relative_to(modules): path.read_text("utf-8") for path in modules.rglob("*.py*")}
        described = FileDescriptorSet.FromString(descriptors.read_bytes())
    for package in {parent for path in files for parent in path.parents[:-2]}:
        files[package / "__init__.py"] = ""
    files[CODEC.with_suffix(".pxd")], files[CODEC.with_suffix(".pyx")] = write_codec(
        read_schema(described, HOT_FILES, HOT_MESSAGES)
    )
    files[Path("quotad/v1/openapi.json")] = write_openapi(described)
    files[Path("quotad/codec/constants.pxd")] = write_constants()
    files[Path("quotad/pricing/token_fields.pxd")] = write_token_fields()
    for path, text in files.items():
        if not path.exists() or path.read_text("utf-8") != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")


def _protoc(*arguments: str) -> None:
    # protoc finds its plug-ins on PATH, which lacks a virtual environment that was never activated.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    includes = (PROTO_ROOT, importlib.resources.files("grpc_tools") / "_proto", Path(status_pb2.__file__).parents[2])
    if protoc.main(["protoc", *(f"-I{path}" for path in includes), *arguments]):  # type: ignore[no-untyped-call]
        raise SystemExit("protoc failed")
