"""History's tables. None has an index: rows arrive in the order of the journal, and scans of integers are quick."""

from quotad.pricing.kinds import TOKEN_KINDS

# A later format only adds tables, and columns at their ends. In an earlier one's rows those are 0 or empty.
FORMATS = (1, 2)
TOKEN_COLUMNS = tuple(f"{kind}_tokens" for kind in TOKEN_KINDS)


def _numbers(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "BIGINT")


def _texts(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "VARCHAR")


# batch.pyx fills the columns in this order.
TABLES = {
    "receipts": {
        **_numbers("sequence", "time_ms", "account", "quota", "reservation", "held_quota", "age_ms", "marks"),
        **_numbers("request_hash"),
        **_texts("request_id", "label"),
        **_texts("node"),
        **_numbers("origin_node", "origin_start", "origin_sequence", "origin_reservation"),  # 0 for the authority.
        **_numbers("price_version"),  # 0 for a flat amount.
        **_texts("model", "group_name", "ratio"),
        **_numbers(*TOKEN_COLUMNS),
        "other_usage": "BLOB",  # An encoded Usage, less the counts above.
        "tag_keys": "VARCHAR[]",
        "tag_values": "VARCHAR[]",
        **_numbers("cache_saved_quota"),
        **_texts("session", "channel"),
        **_numbers("cost_version", "cost_quota", "cost_picos"),  # All 0 if the cost is unknown.
    },
    # What is kept of receipts past the retention period: a row for each account, model and quarter of an hour.
    "charge_totals": {
        **_numbers("sequence", "time_ms", "account"),
        **_texts("model", "label"),
        **_numbers("charges", "quota"),
    },
    # Every other change to a balance. `receipt` is 0 unless it is a refund or a correction.
    "movements": {
        **_numbers("sequence", "time_ms", "account", "quota"),
        **_texts("kind", "id", "reason"),
        **_numbers("receipt", "price_version"),
        "paid": "BLOB",  # An encoded Money.
    },
    # Holds that expired. A sidecar's are named by its number and its own sequence number.
    "expiries": {**_numbers("sequence", "time_ms", "account", "quota", "origin_node", "reservation"), **_texts("node")},
    # Those that were then settled, held again, or taken over by the authority.
    "recoveries": _numbers("sequence", "origin_node", "reservation"),
    "accounts": {**_numbers("number", "parent", "has_wallet", "test"), **_texts("name")},
    "books": {**_numbers("version"), "document": "BLOB"},
    "starts": {**_numbers("sequence"), "started": "BLOB"},
    # A row for each change to a sidecar. Only its first has the key.
    "nodes": {**_numbers("number"), **_texts("name"), "key": "BLOB"},
    # The last record reported from each start of a sidecar.
    "node_starts": _numbers("node", "start", "through"),
    # A retired sidecar's reservations that the authority took over.
    "adoptions": _numbers("reservation", "origin_node", "origin_reservation"),
    # Records that were archived unseen.
    "gaps": _numbers("first", "last"),
    # One row: the last block that was taken in.
    "progress": _numbers("format", "sequence", "checksum", "time_ms"),
}
