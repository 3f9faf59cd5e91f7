"""Decodes the request of a method that is written in Python."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from quotad.refusals import Refused

Request = TypeVar("Request", bound=Message)


def decoded(takes: type[Request], encoded: bytes) -> Request:
    try:
        return takes.FromString(encoded)
    except DecodeError as error:
        raise Refused("MALFORMED_MESSAGE", str(error)) from None
