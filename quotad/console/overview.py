"""Spending by time, model and account, for the overview and the account page, and the list of nodes."""

import asyncio
from datetime import UTC, datetime, timedelta

from quotad.console.accounts import amount, share
from quotad.console.visit import Json, Visit, lag_notice
from quotad.v1.history_pb2 import ChargeFilter, ReportUsageRequest, ReportUsageResponse
from quotad.v1.node_pb2 import ListNodesRequest, Node, NodeState
from quotad.wording.values import aligned_dollars, dollars, printable, time_text

TOP = 8
# A span's unit, and how many of them.
_SPANS = {"30d": ("day", 30), "24h": ("hour", 24), "7d": ("day", 7), "90d": ("day", 90)}


async def spending(visit: Visit) -> Json:
    unit, count = _SPANS[visit.choice("span", *_SPANS)]
    starts = _period_starts(unit, count)
    chosen = ChargeFilter(under=visit.text("under"))
    chosen.start_time.FromDatetime(starts[0])
    by_time, by_model, by_account = await asyncio.gather(
        *(
            visit.call("ReportUsage", ReportUsageRequest(filter=chosen, by=[key], top=top))
            for key, top in ((unit, 0), ("model", TOP), ("account", TOP))
        )
    )
    total = by_time.total
    refunded = [amount("Refunded", total.refunded_quota)] if total.refunded_quota else []
    return {
        "figures": [
            amount("Charged", total.charged_quota),
            *refunded,
            amount("Cache saved", total.cache_saved_quota),
            ("Charges", f"{total.charges:,}", f"{total.output_tokens:,} output tokens"),
        ],
        "unit": unit,
        **_timeline(by_time, starts, unit),
        "models": _ranking(by_model),
        "accounts": _ranking(by_account),
        "notice": lag_notice(by_time.status),
    }


async def nodes(visit: Visit) -> Json:
    listed = await visit.call("ListNodes", ListNodesRequest())
    return {"rows": list(map(_node, listed.nodes))}


def _node(node: Node) -> list[str]:
    return [
        printable(node.name),
        NodeState.Name(node.state).removeprefix("NODE_STATE_").lower(),
        time_text(node.last_call_time) if node.HasField("last_call_time") else "",
        f"{node.lag_records:,}",
        aligned_dollars(node.leased_quota),
        aligned_dollars(node.in_doubt_quota),
    ]


def _period_starts(unit: str, count: int) -> list[datetime]:
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    last, step = (hour, timedelta(hours=1)) if unit == "hour" else (hour.replace(hour=0), timedelta(days=1))
    return [last - before * step for before in reversed(range(count))]


def _timeline(report: ReportUsageResponse, starts: list[datetime], unit: str) -> Json:
    charged = {datetime.fromisoformat(row.keys[0]).replace(tzinfo=UTC): row.totals.charged_quota for row in report.rows}
    peak = max(charged.values(), default=0)
    columns = [
        {
            "label": start.strftime("%H:00" if unit == "hour" else "%b %d"),
            "value": dollars(charged.get(start, 0)),
            "share": share(charged.get(start, 0), peak),
        }
        for start in starts
    ]
    return {"columns": columns, "peak": dollars(peak)}


def _ranking(report: ReportUsageResponse) -> list[Json]:
    return [
        {
            "name": row.keys[0],
            "label": printable(row.keys[0]) or "(flat amounts)",
            "value": aligned_dollars(row.totals.charged_quota),
            "share": share(row.totals.charged_quota, report.rows[0].totals.charged_quota),
        }
        for row in report.rows
    ]
