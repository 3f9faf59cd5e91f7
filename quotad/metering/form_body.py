"""Reads multipart/form-data. Parsers differ at its edges, so this takes only the plain form that SDKs and curl send."""

import re

from quotad.metering.json_body import folded
from quotad.metering.rejections import Rejection

MOST_PARTS = 200

_CONTENT_TYPE = re.compile(
    r'multipart/form-data; ?(?:charset=utf-8; ?)?boundary=("?)([\w\'+./:=?-]{1,70})\1', re.I | re.A
)
_HEAD = re.compile(
    rb'\r\ncontent-disposition: form-data; name=("?)([\w.\[\]-]+)\1(; filename="[^"\r\n]*(?<!\\)")?'
    rb"(?:\r\ncontent-(?:type|length): [^\r\n]*){0,2}\r\n\r\n",
    re.IGNORECASE,
)


class Form:
    def __init__(self, content_type: str, body: bytes) -> None:
        self.files: list[memoryview] = []
        self._fields: list[tuple[str, bytes]] = []
        if not (match := _CONTENT_TYPE.fullmatch(content_type)):
            raise Rejection("the content type must be multipart/form-data, with a boundary and nothing else")
        before, *parts = body.split(b"--" + match[2].encode(), MOST_PARTS + 1)
        if before or not parts or parts.pop() not in (b"--", b"--\r\n"):
            raise Rejection(f"the form must start and end with its boundary, and have {MOST_PARTS} parts at most")
        for part in parts:
            if not (head := _HEAD.match(part)) or not part.endswith(b"\r\n", head.end()):
                raise Rejection("a part of the form has a header or an ending that cannot be read")
            content = memoryview(part)[head.end() : -2]
            if head[3]:
                self.files.append(content)
            # Some servers take a file's content, or its name, for a field of that name.
            self._fields.append((head[2].decode(), b"\xff" if head[3] else bytes(content)))

    def text(self, name: str) -> str | None:
        found = [(spelt, value) for spelt, value in self._fields if folded(spelt.partition("[")[0]) == folded(name)]
        if len(found) > 1 or (found and found[0][0] != name):
            raise Rejection(f"the form must have {name} once, spelt so")
        try:
            return found[0][1].decode() if found else None
        except UnicodeError:
            raise Rejection(f"{name} must be UTF-8 text") from None
