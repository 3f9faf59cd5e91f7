"""Writes the log to standard error, as text or as JSON: a line for each event, with no token in it."""

import json
import logging
import re
from datetime import UTC, datetime

from quotad.wording.values import printable

# Nothing logs a token on purpose, but a caller may send one in the wrong field.
_TOKEN = re.compile(r"(q[dk]_)[A-Za-z0-9_-]{16,}")


def start_logging(log_format: str, process: str = "") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(process) if log_format == "json" else TextFormatter(process))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def _redacted(text: str) -> str:
    return _TOKEN.sub(r"\1[redacted]", text)


class TextFormatter(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__(f"%(asctime)s %(levelname)s {process and process + ': '}%(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        return _redacted(super().format(record))


class JsonFormatter(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process or "daemon"

    def format(self, record: logging.LogRecord) -> str:
        values = record.args if isinstance(record.args, tuple) else ()
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "process": self._process,
            "logger": record.name,
            "message": _redacted(record.getMessage()),
            "event": _redacted(str(record.msg)),
            "values": [value if isinstance(value, int) else _redacted(str(value)) for value in values],
        }
        if record.exc_info:
            fields["traceback"] = _redacted(self.formatException(record.exc_info))
        return json.dumps(fields)
