"""A wallet's statement: from its balance at the start of a period to its balance at the end."""

from collections import Counter

from quotad.history.movements import read_movements
from quotad.history.retention import EVERY_CHARGE
from quotad.history.view import SPENDERS, View, Where, fitting, period_ms
from quotad.paging import MAX_PAGE_SIZE
from quotad.refusals import Refused, invalid
from quotad.v1.history_pb2 import GetStatementRequest, GetStatementResponse, StatementCharges


def get_statement(view: View, request: GetStatementRequest) -> GetStatementResponse:
    size, skipped, through = view.pinned_page(request.page_size, request.page_token)
    start_ms, end_ms = period_ms(request)
    if not request.account:
        raise invalid("account is required")
    wallet = view.account(request.account)
    if not wallet.has_wallet:
        raise Refused(
            "NO_WALLET", f'account "{wallet.name}" has no wallet, and so no balance. Report its usage instead'
        )
    ever = Where(f"account IN ({SPENDERS}) AND sequence <= ? AND time_ms < ?", (wallet.number, through, end_ms))
    within = ever.also("time_ms >= ?", start_ms)

    opening, moved = 0, Counter[str]()
    for before, kind, quota in view.rows(
        f"""SELECT time_ms < ?, kind, sum(quota) FROM movements WHERE {ever.sql} GROUP BY ALL
        UNION ALL SELECT time_ms < ?, 'charge', -sum(quota) FROM {EVERY_CHARGE} WHERE {ever.sql} GROUP BY 1""",
        [start_ms, *ever.parameters] * 2,
    ):
        if before:
            opening += quota
        else:
            moved[kind] = quota
    movements = read_movements(view, within, size + 1, skipped)
    return GetStatementResponse(
        opening_quota=fitting(opening),
        credited_quota=fitting(moved["opening"] + moved["credit"] + moved["grant"]),
        debited_quota=fitting(-moved["debit"]),
        charged_quota=fitting(-moved["charge"]),
        refunded_quota=fitting(moved["refund"] + moved["correction"]),
        expired_quota=fitting(-moved["expiry"]),
        archived_quota=fitting(moved["archived"]),
        closing_quota=fitting(opening + moved.total()),
        charges=[] if skipped else _charges(view, within),
        movements=movements[:size],
        next_page_token=f"{skipped + size}-{through}" if len(movements) > size else "",
        status=view.status,
    )


def _charges(view: View, within: Where) -> list[StatementCharges]:
    rows = view.rows(
        f"""WITH ranked AS (
            SELECT model, label, sum(charges) AS charges, sum(quota) AS charged,
                least(row_number() OVER (ORDER BY sum(quota) DESC, model, label), {MAX_PAGE_SIZE + 1}) AS place
            FROM {EVERY_CHARGE} WHERE {within.sql} GROUP BY model, label
        ) SELECT place > {MAX_PAGE_SIZE}, min(model), min(label), sum(charges), sum(charged)
        FROM ranked GROUP BY place ORDER BY place""",
        within.parameters,
    )
    return [
        StatementCharges(model="" if rest else model, label="" if rest else label, charges=count, charged_quota=quota)
        for rest, model, label, count, quota in rows
    ]
