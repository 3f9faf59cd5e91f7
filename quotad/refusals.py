"""Refusals as exceptions, for everything off the hot path. proto/quotad/v1/errors.proto lists the reasons."""


class Refused(Exception):
    """A request that was turned down and changed nothing. `reason` is an ErrorReason's name, less its prefix."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def invalid(message: str) -> Refused:
    return Refused("INVALID_FIELD", message)
