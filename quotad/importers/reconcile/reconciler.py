"""Re-prices each row of a log, and keeps the totals."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

import msgspec

from quotad.importers.reconcile import rows
from quotad.importers.reconcile.doubts import Doubt, other_usages
from quotad.importers.reconcile.exports import Record
from quotad.importers.reconcile.reasons import Charge, Reason, explain
from quotad.pricing.book import Book
from quotad.pricing.catalogue import Catalogue, Listing
from quotad.pricing.decimals import EXACT, product
from quotad.pricing.pricer import Pricer
from quotad.refusals import Refused
from quotad.v1.itemisation_pb2 import Itemisation
from quotad.v1.usage_pb2 import Usage

# As seconds this is in the year 5138, and as milliseconds in 1973.
_FIRST_TIME_MS = 10**11
# A task's description rounds its factors to two places.
_FACTOR_ERROR = Decimal("0.005")


@dataclass(slots=True)
class Finding:
    """A row that quotad would charge differently or refuse, or one that cannot be read."""

    place: str
    reasons: list[Reason]
    id: str = ""
    model: str = ""
    group: str = ""
    # None if the row cannot be read.
    logged_quota: int | None = None
    # None if it cannot be priced.
    quota: int | None = None

    @property
    def difference(self) -> int | None:
        return None if self.quota is None or self.logged_quota is None else self.quota - self.logged_quota


@dataclass
class Summary:
    """Each row is counted once, in one of the fields from `matched` to `repeated`."""

    rows: int = 0
    matched: int = 0
    different: int = 0
    refused: int = 0
    unreadable: int = 0
    without_usage: int = 0
    other_types: int = 0
    repeated: int = 0
    # Over the rows that were priced.
    logged_quota: int = 0
    quota: int = 0
    # What new-api charged for the rows that quotad would refuse.
    refused_quota: int = 0
    first_unreadable: str = ""
    doubts: defaultdict[str, Doubt] = field(default_factory=lambda: defaultdict(Doubt))
    # All keyed by the codes of a finding's reasons, and its model.
    rows_by_cause: Counter[tuple[tuple[str, ...], str]] = field(default_factory=Counter)
    logged_by_cause: Counter[tuple[tuple[str, ...], str]] = field(default_factory=Counter)
    # A cause whose rows have no price is missing here.
    difference_by_cause: Counter[tuple[tuple[str, ...], str]] = field(default_factory=Counter)


class Reconciler:
    def __init__(self, book: Book) -> None:
        self.summary = Summary()
        self._catalogue = Catalogue(book.document)
        self._pricer = functools.lru_cache(maxsize=1 << 14)(functools.partial(Pricer, book))
        self._find = functools.lru_cache(maxsize=1 << 14)(self._catalogue.find)
        self._special_ratios = {
            (group, Decimal(ratio)): ratio
            for ratios in self._catalogue.outline.group_for_group.values()
            for group, ratio in ratios.items()
        }
        self._seen: set[int] = set()

    def findings(self, records: Iterable[Record]) -> Iterator[Finding]:
        """The summary is complete once this is exhausted."""
        summary = self.summary
        for record in records:
            summary.rows += 1
            try:
                finding = self._check(record)
            except (ValueError, msgspec.MsgspecError) as error:
                summary.unreadable += 1
                summary.first_unreadable = summary.first_unreadable or f"{record.place}: {error}"
                finding = Finding(record.place, [Reason("unreadable", str(error))])
            if finding:
                cause = tuple(dict.fromkeys(reason.code for reason in finding.reasons)), finding.model
                summary.rows_by_cause[cause] += 1
                summary.logged_by_cause[cause] += finding.logged_quota or 0
                if finding.difference is not None:
                    summary.difference_by_cause[cause] += finding.difference
                yield finding

    def _check(self, record: Record) -> Finding | None:
        if record.fault:
            raise ValueError(record.fault)
        fields = rows.with_plain_numbers(record.fields)
        if not rows.is_consumption(fields):
            self.summary.other_types += 1
            return None
        row, details = rows.parse_row(fields)
        if self._is_repeat(row):
            self.summary.repeated += 1
        elif rows.has_no_usage(row, details):
            self.summary.without_usage += 1
        else:
            return self._compare(record.place, row, details)
        return None

    def _is_repeat(self, row: rows.Row) -> bool:
        """Pages overlap when rows arrive during an export. An id alone proves nothing: users' views renumber rows."""
        if not (row.id and row.created_at):
            return False
        count = len(self._seen)
        self._seen.add(hash((row.id, row.created_at, row.model_name, row.prompt_tokens, row.quota)))
        return len(self._seen) == count

    def _compare(self, place: str, row: rows.Row, details: rows.Details) -> Finding | None:
        summary, group = self.summary, row.group or "default"
        try:
            # The log does not give the user's own group, so any group's special ratio that it applied is accepted.
            pricer = self._pricer(
                row.model_name, group, self._special_ratios.get((group, details.user_group_ratio), "")
            )
            listing = self._find(row.model_name)
            assert listing is not None  # Or there would be no pricer.
            usage, time_ms = rows.usage_of(row, details), _time_ms(row, listing)
            unpriced_factors = _add_factors(usage, rows.task_factors(row, details), listing)
            quota = pricer.price(usage.SerializeToString(), time_ms)
        except Refused as refused:
            summary.refused += 1
            summary.refused_quota += row.quota
            return Finding(place, [_refusal(refused)], str(row.id or ""), row.model_name, group, row.quota)
        finding = None
        if quota == row.quota:
            summary.matched += 1
        else:
            itemisation = Itemisation.FromString(pricer.itemise(usage.SerializeToString(), time_ms))
            reasons = explain(Charge(row, details, usage, time_ms, itemisation, listing, unpriced_factors))
            finding = Finding(place, reasons, str(row.id or ""), row.model_name, group, row.quota, quota)
            summary.different += 1
        summary.logged_quota += row.quota
        summary.quota += quota
        stakes = {"estimated_usage": quota} if details.admin_info and details.admin_info.local_count_tokens else {}
        for code, other in other_usages(row, details, usage, listing):
            with suppress(Refused):
                change = pricer.price(other.SerializeToString(), time_ms) - quota
                stakes[code] = max(stakes.get(code, 0), change, key=abs)
        self._add_doubts(row.model_name, stakes)
        return finding

    def _add_doubts(self, model: str, stakes: dict[str, int]) -> None:
        for code, stake in stakes.items():
            if stake:
                doubt = self.summary.doubts[code]
                doubt.rows += 1
                doubt.at_stake += stake
                doubt.models.add(model)


def _add_factors(usage: Usage, factors: dict[str, str], listing: Listing) -> dict[str, str]:
    """Turns a task's factors into the duration and options that the book prices. Returns the rest."""
    plain_price, unpriced = listing.tiers[-1].prices.get("per_second"), {}
    for name, factor in factors.items():
        if name == "seconds" and plain_price is not None:
            usage.duration.FromMilliseconds(int(product(factor, 1000)))
        elif Decimal(factor) != 1:
            if options := _options_costing(factor, listing):
                usage.options.update(options)
            else:
                unpriced[name] = factor
    return unpriced


def _options_costing(factor: str, listing: Listing) -> dict[str, str]:
    """The log has a size's factor and not the size, so this finds the rule that has that factor."""
    for kind in ("per_second", "per_call"):
        if plain_price := listing.tiers[-1].prices.get(kind):
            for tier in listing.tiers:
                gap = abs(EXACT.subtract(tier.prices[kind], product(plain_price, factor)))
                if tier.rule.options and gap <= product(plain_price, _FACTOR_ERROR):
                    return tier.rule.options
    return {}


def _time_ms(row: rows.Row, listing: Listing) -> int:
    if isinstance(row.created_at, int):
        return row.created_at * 1000 if row.created_at < _FIRST_TIME_MS else row.created_at
    if not any(tier.schedule for tier in listing.tiers):
        return 0
    try:
        moment = datetime.fromisoformat(row.created_at or "")
    except ValueError:
        moment = None
    if not (moment and moment.tzinfo):
        raise ValueError("this model's price depends on the time: give created_at in Unix seconds, or with a zone")
    return int(moment.timestamp()) * 1000


def _refusal(refused: Refused) -> Reason:
    remark = ", which quotad refuses and new-api bills at ratio 1" if refused.reason == "UNKNOWN_GROUP" else ""
    return Reason(refused.reason.lower(), f"{refused}{remark}")
