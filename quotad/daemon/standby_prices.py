"""A standby's --prices, which it can load only once it has taken over, perhaps long after it read the file."""

import logging
from dataclasses import dataclass
from pathlib import Path

from quotad.admin.actor import Actor
from quotad.daemon.settings import StartError
from quotad.daemon.starting_prices import LAST_LOADED, load_starting_prices
from quotad.importers.prices.files import Exchange, PriceFile
from quotad.ledger.ledger import Ledger
from quotad.refusals import Refused

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StandbyPrices:
    file: PriceFile
    path: Path
    written_ms: int

    @classmethod
    def of(cls, file: PriceFile, path: Path) -> "StandbyPrices":
        """Not by the time of modification, which images and copying tools set as they please."""
        return cls(file, path, path.stat().st_ctime_ns // 1_000_000)

    def load(self, ledger: Ledger, into: Exchange) -> None:
        """The takeover goes on whatever comes of it."""
        settings = ledger.state.settings
        if last := settings.get(LAST_LOADED):
            loaded = settings[f"prices/{last.price_file.version}"].price_version.version
            if self.written_ms < loaded.create_time.ToMilliseconds():
                if self.file.document != last.price_file.document:
                    log.warning("%s is older than the last price file loaded, and is passed over", self.path)
                return
        try:
            load_starting_prices(Actor(ledger, "serve"), self.file, into)
        except (StartError, Refused) as error:
            log.error("%s is not loaded: %s", self.path, error)
