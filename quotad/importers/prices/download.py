"""Reads a price table from a URL or a file, and only if all of it is there."""

import gzip
import http.client
import io
import time
import urllib.error
import urllib.request
import zlib
from pathlib import Path
from urllib.parse import urlsplit

from quotad.importers.prices.files import MAX_FILE_BYTES, Exchange, PriceFile, PriceFileError, parse_prices, read_file

_GZIP_START = b"\x1f\x8b"


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def without_secrets(source: str) -> str:
    """A URL's user and query may hold a key, so they stay out of messages and of the history."""
    if not is_url(source):
        return source
    parts = urlsplit(source)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def fetch_prices(source: str, timeout_s: float, into: Exchange | None = None) -> PriceFile:
    """Raises PriceFileError."""
    try:
        data = _download(source, timeout_s) if is_url(source) else read_file(Path(source))
        if data.startswith(_GZIP_START):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
        file = parse_prices(data, into)
        # JSON that is cut short does not parse, but TOML may: `output = 1` could have been 15.
        if not data.rstrip(b"\0 \t").endswith((b"\n", b"}", b"]")):
            raise PriceFileError("it may be cut short, since its last line does not end")
    except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        cause = getattr(error, "strerror", None) or error
        raise PriceFileError(f"{without_secrets(source)}: {cause}") from None
    return file


def _download(url: str, timeout_s: float) -> bytes:
    if "@" in urlsplit(url).netloc:
        raise PriceFileError("a URL with a user name is not supported: download the file first")
    deadline, data = time.monotonic() + timeout_s, bytearray()
    request = urllib.request.Request(url, headers={"User-Agent": "quotad"})
    with urllib.request.urlopen(request, timeout=timeout_s) as response:
        while len(data) <= MAX_FILE_BYTES and (chunk := response.read1(1 << 20)):
            data += chunk
            if time.monotonic() > deadline:
                raise PriceFileError(f"it took over {timeout_s:g} s")
        if response.length and len(data) <= MAX_FILE_BYTES:
            raise PriceFileError(f"it was cut short, with {response.length:,} bytes still to come")
    return bytes(data)
