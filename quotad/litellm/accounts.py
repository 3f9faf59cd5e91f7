"""Which account pays for a caller of the proxy."""

import string
from collections.abc import Callable
from typing import Any

# No alias: a user who may create keys chooses its alias, and could choose another's account.
DEFAULT_TEMPLATES = "team:{team_id},user:{user_id},key:{key_hash}"
# What a template may name, and the attribute of LiteLLM's UserAPIKeyAuth that holds it.
ATTRIBUTES = {
    "key_hash": "api_key",
    "key_alias": "key_alias",
    "user_id": "user_id",
    "team_id": "team_id",
    "team_alias": "team_alias",
    "org_id": "org_id",
    "end_user_id": "end_user_id",
}

AccountOf = Callable[[Any], str | None]


def from_templates(text: str) -> AccountOf:
    """The first of the comma-separated templates whose fields the caller has."""
    templates = {template.strip(): _fields_in(template) for template in text.split(",")}

    def account_of(caller: Any) -> str | None:
        for template, fields in templates.items():
            values = {field: getattr(caller, ATTRIBUTES[field]) for field in fields}
            if all(values.values()):
                return template.format_map(values)
        return None

    return account_of


def _fields_in(template: str) -> list[str]:
    if not template.strip():
        raise ValueError("QUOTAD_LITELLM_ACCOUNT has an empty template")
    fields = [field for _, field, _, _ in string.Formatter().parse(template) if field is not None]
    for field in fields:
        if field not in ATTRIBUTES:
            raise ValueError(f"QUOTAD_LITELLM_ACCOUNT names {{{field}}}, which is not one of {', '.join(ATTRIBUTES)}")
    return fields
