"""The headers of a request or a response, and changes to them."""

from dataclasses import dataclass, field
from urllib.parse import unquote_plus

from quotad.extproc.v1.extproc_pb2 import HttpHeaders
from quotad.metering.rejections import Rejection


class Head:
    """Text is Latin-1, so every byte survives."""

    def __init__(self, message: HttpHeaders) -> None:
        self.values: dict[str, list[str]] = {}
        for header in message.headers.headers:
            value = (header.raw_value or header.value).decode("latin-1")
            self.values.setdefault(header.key.decode("latin-1").lower(), []).append(value)
        self.path, _, query = self.first(":path").partition("?")
        self.parameters = [(unquote_plus(each.partition("=")[0]), each) for each in query.split("&") if each]
        """Each one's name, and the whole of it as it was written."""

    def first(self, name: str) -> str:
        return self.values[name][0] if name in self.values else ""

    def only(self, name: str) -> str:
        if len(self.values.get(name, ())) > 1:
            raise Rejection(f"the header {name} is repeated")
        return self.first(name)


@dataclass(slots=True)
class Changes:
    set: dict[str, str] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)
