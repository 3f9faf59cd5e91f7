"""One request to the console's API: who made it, what it asks, and the daemon as that token sees it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from quotad.console.link import Visitor
from quotad.refusals import invalid
from quotad.v1.history_pb2 import HistoryStatus

CALL_TIMEOUT_S = 80

Json = dict[str, Any]


@dataclass(frozen=True)
class Visit:
    visitor: Visitor
    query: Mapping[str, str]
    admin: Any

    async def call(self, method: str, request: Message) -> Any:
        metadata = (("authorization", self.visitor.authorization),)
        return await getattr(self.admin, method)(request, metadata=metadata, timeout=CALL_TIMEOUT_S)

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    def count(self, name: str) -> int:
        text = self.text(name) or "0"
        if not re.fullmatch(r"[0-9]{1,18}|[0-9]{1,3}(,[0-9]{3}){1,5}", text):
            raise invalid(f'{name.replace("_", " ")}: "{text[:40]}" is not a whole number of up to 18 digits')
        return int(text.replace(",", ""))

    def choice(self, name: str, *choices: str) -> str:
        """The first is the default."""
        if (chosen := self.text(name) or choices[0]) not in choices:
            raise invalid(f"{name} must be one of {', '.join(choices)}")
        return chosen


def lag_notice(status: HistoryStatus) -> str:
    lag = status.lag_records
    return f"History is {lag:,} records behind, so the latest charges are missing." if lag else ""
