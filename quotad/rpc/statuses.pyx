"""Encodes a refusal from Python exactly as the hot path would."""

from quotad.codec.memory cimport contents, to_str
from quotad.rpc.handler cimport Reply


def status_of(refused):
    """The gRPC code, the message, and the encoded google.rpc.Status."""
    cdef Reply reply = Reply()
    reply.refuse_with(reply.adopted.adopt(refused).status())  # Not counted among the gateway's refusals.
    return reply.code, to_str(contents(reply.message)), reply.body.take()
