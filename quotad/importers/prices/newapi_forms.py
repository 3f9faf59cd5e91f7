"""Recognises the forms in which new-api and MoleAPI hand out prices, and reads each as a set of options."""

from decimal import Decimal
from typing import Any

from quotad.importers.prices.draft import Draft, PriceFileError, mapping, number, parse_json, quoted, reject_unknown
from quotad.importers.prices.newapi import (
    BILLING_EXPR,
    BILLING_MODE,
    COMPLETE_EXPORT,
    OPTION_KEYS,
    RATIO_OPTIONS,
    TOOL_PRICES_KEY,
    fill_draft,
)

# Settings that sit beside the prices on new-api's pages and change no charge.
_UNRELATED = ("ExposeRatioEnabled", "TopupGroupRatio", "UserUsableGroups", "AutoGroups", "DefaultUseAutoGroup")
_SPELLINGS = {
    **{key: key for key in OPTION_KEYS},
    **{f"{kind}_ratio": key for key, kind in RATIO_OPTIONS.items()},
    "model_price": "ModelPrice",
    "group_ratio": "GroupRatio",
    "group_group_ratio": "GroupGroupRatio",
    "billing_mode": BILLING_MODE,
    "billing_expr": BILLING_EXPR,
    "BillingMode": BILLING_MODE,
    "BillingExpr": BILLING_EXPR,
    "tool_prices": TOOL_PRICES_KEY,
}
_UNPRICED_RATIOS = ("37.5", "1")
# The options that are a map of names to numbers.
MAP_KINDS = (*RATIO_OPTIONS, "ModelPrice", "GroupRatio")


def read(content: dict[str, Any]) -> Draft:
    data = content.get("data")
    if content.get("success") is False:
        raise PriceFileError(f"this is an error from the gateway, not its prices: {quoted(content.get('message'))}")
    if isinstance(data, list):
        rows = [mapping(row, f"data: entry {index}") for index, row in enumerate(data, 1)]
        if rows and "key" in rows[0]:
            return fill_draft(Draft("new-api's /api/option/"), _listed_options(rows))
        return _read_pricing_list(rows, content)
    if "data" in content:
        data = mapping(data, "data")
        return read(data) if "pricing" in data else _read_export("new-api's /api/ratio_config", data)
    if "pricing" in content:
        return _read_export("MoleAPI's pricing export", mapping(content["pricing"], "pricing"))
    if content and content.keys().isdisjoint(_SPELLINGS) and all(type(item) is Decimal for item in content.values()):
        raise PriceFileError(
            "this is a bare map of names to numbers, which may be ratios or dollars. Say which to `quotad prices "
            'import` with --kind ModelRatio, ModelPrice or GroupRatio, or wrap it as {"ModelRatio": {...}}'
        )
    reject_unknown((key for key in content if key not in (*_SPELLINGS, *_UNRELATED)), OPTION_KEYS, "the section")
    return fill_draft(Draft("ratios as plain JSON"), _options(content), exported=False)


def _options(sections: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in sections.items():
        if key not in _SPELLINGS or value is None or value == "":
            continue
        if _SPELLINGS[key] in options:
            raise PriceFileError(f"{_SPELLINGS[key]} is repeated, as {key}")
        # The gateway keeps each option as JSON inside a string, where an empty one may be "null".
        parsed = parse_json(value, key) if isinstance(value, str) else value
        options[_SPELLINGS[key]] = {} if parsed is None else parsed
    return options


def _listed_options(rows: list[dict[str, Any]]) -> dict[str, Any]:
    sections = {}
    for row in rows:
        if (key := row.get("key")) in OPTION_KEYS:
            if key in sections:
                raise PriceFileError(f"the option {key} is repeated")
            sections[key] = row.get("value")
    return _options({key: value for key, value in sections.items() if value != "NULL"})


def read_table(rows: list[dict[str, Any]]) -> Draft:
    draft, options = Draft("new-api's options table"), _listed_options(rows)
    if unsaved := [key for key in ("ModelRatio", "ModelPrice", "CacheRatio", "GroupRatio") if key not in options]:
        draft.remark(
            f"the file has no {' or '.join(unsaved)}. Until an option is first saved, the gateway uses a list of its "
            f"own, which only {COMPLETE_EXPORT} has"
        )
    return fill_draft(draft, options)


def _read_export(form: str, sections: dict[str, Any]) -> Draft:
    reject_unknown((key for key in sections if key not in (*_SPELLINGS, *_UNRELATED)), _SPELLINGS, "the section")
    draft, options = Draft(form), _options(sections)
    if BILLING_EXPR not in options:
        draft.remark(
            "this export has no billing expressions, so a model that the gateway bills by one has only its ratios "
            f"here, without its tiers; {COMPLETE_EXPORT} has them"
        )
    if not options.keys() & {"AudioRatio", "ImageRatio"}:
        draft.remark(
            f"this export has no audio or image ratios, so new-api's defaults apply; {COMPLETE_EXPORT} has your own"
        )
    return fill_draft(draft, options)


def _read_pricing_list(rows: list[dict[str, Any]], content: dict[str, Any]) -> Draft:
    draft = Draft("new-api's /api/pricing")
    draft.remark(f"this export has only the models and group ratios of whoever asked for it; {COMPLETE_EXPORT} has all")
    options: dict[str, Any] = {key: {} for key in ("CompletionRatioMeta", *RATIO_OPTIONS)}
    seen = set()
    for index, row in enumerate(rows, 1):
        name = row.get("model_name")
        if not isinstance(name, str) or name in seen:
            raise PriceFileError(f"data: entry {index}: model_name {quoted(name)} is missing or repeated")
        seen.add(name)
        if _is_unpriced(row, name):
            draft.left_out[name] = "the gateway has no price for it, and shows ratio 37.5 in its place"
            continue
        unused = "model_ratio" if row.get("quota_type") == 1 else "model_price"
        for key, value in row.items():
            if key in _SPELLINGS and key not in (unused, "group_ratio") and value not in (None, ""):
                options.setdefault(_SPELLINGS[key], {})[name] = value
    if content.get("group_ratio") is not None:
        options["GroupRatio"] = content["group_ratio"]
    return fill_draft(draft, options)


def _is_unpriced(row: dict[str, Any], name: str) -> bool:
    if row.get("billing_mode") == "tiered_expr":
        return False
    if not isinstance(row.get("quota_type"), Decimal) or row["quota_type"] not in (0, 1):
        raise PriceFileError(f"model {quoted(name)}: quota_type is {quoted(row.get('quota_type'))}, not 0 or 1")
    keys = ("model_price",) if row["quota_type"] == 1 else ("model_ratio", "completion_ratio")
    return tuple(number(row.get(key), f"model {quoted(name)}: {key}") for key in keys) == _UNPRICED_RATIOS
