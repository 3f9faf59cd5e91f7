"""libnghttp2 and gRPC's framing, for the native listener and the load generator."""


class LibraryMissing(ImportError):
    """The system has no usable libnghttp2."""


class Http2Error(Exception):
    """libnghttp2 failed, and the connection cannot go on."""
