"""libnghttp2 and gRPC's framing, for the native listener and the load generator."""

import os
import sys
from pathlib import Path

_NAME = "libnghttp2.14.dylib" if sys.platform == "darwin" else "libnghttp2.so.14"
_CARRIED = Path(__file__).with_name("carried") / _NAME
LIBRARY = os.fsencode(_CARRIED if _CARRIED.exists() else _NAME)
"""The copy that a wheel carries, or else the system's."""


class LibraryMissing(ImportError):
    """There is no usable libnghttp2."""


class Http2Error(Exception):
    """libnghttp2 failed, and the connection cannot go on."""
