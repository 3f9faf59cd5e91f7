"""Scratch sidecars of a scratch authority, for `make cluster`, the benchmarks and tests."""

from pathlib import Path

import grpc

from quotad.store import files
from quotad.store.directory import DataDirectory
from quotad.v1.admin_pb2 import CreateTokenRequest
from quotad.v1.admin_pb2_grpc import AdminServiceStub
from quotad.v1.token_pb2 import ROLE_NODE, Token


def sidecar_flags(authority_data: Path, upstream: str, name: str) -> list[str]:
    """For `quotad serve`. All the nodes share one token, which the first call creates beside the authority's."""
    token_file = authority_data / "node.token"
    if not token_file.exists():
        with grpc.insecure_channel(DataDirectory(authority_data).admin_target) as channel:
            created = AdminServiceStub(channel).CreateToken(
                CreateTokenRequest(token=Token(name="node", role=ROLE_NODE))
            )
        files.write_whole(token_file, f"{created.secret}\n".encode())
    return ["--upstream", upstream, "--upstream-token-file", str(token_file), "--node-name", name]
