"""What the HTTP port reports on. The daemon keeps it up to date."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from quotad.ledger.ledger import Ledger
from quotad.store.directory import DataDirectory
from quotad.store.space import Forecast


class Gauge(NamedTuple):
    name: str
    help: str
    read: Callable[[], float | None]
    """None leaves it out."""


class WatchedHistory(Protocol):
    @property
    def sequence(self) -> int | None:
        """The last record that it has taken in. None unless it is running."""

    async def ask(self, query: str, request: bytes, scope: str) -> bytes: ...


@dataclass
class Watched:
    ledger: Ledger
    directory: DataDirectory
    synced: Callable[[], Awaitable[None]]
    max_reservations: int | None
    unready: str = "starting"
    """Why gateways should not be sent here. Empty when they should."""
    history: WatchedHistory | None = None
    gauges: list[Gauge] = field(default_factory=list)
    """Those of this kind of daemon alone."""

    def watch_disk(self, forecast: Forecast) -> None:
        help = "How long until the disk runs low, at the last hour's rate. Infinite while it is not filling."
        self.gauges.append(Gauge("disk_seconds_left", help, lambda: forecast.seconds_left))

    def watch_history(self, history: WatchedHistory) -> None:
        def lag() -> int | None:
            return None if history.sequence is None else self.ledger.state.sequence - history.sequence

        self.history = history
        self.gauges += [
            Gauge(
                "history_up",
                "1 while the history child runs and has opened its database.",
                lambda: int(history.sequence is not None),
            ),
            Gauge("history_lag_records", "Journal records that history has not taken in.", lag),
        ]
