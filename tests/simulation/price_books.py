"""The price books that a simulation moves between. Each lacks something that another has."""

import json

from quotad.importers.prices.files import parse_prices


def _tokens(input, output, cache_read="0.2", **more):
    return {"input": input, "output": output, "cache_read": cache_read, **more}


_COMMON = {
    "free": _tokens("0", "0", "0"),
    "image": {"per_call": "0.00006", "rules": [{"hours": ["00:00-09:05", "12:00-18:00"], "per_call": "0.00004"}]},
    "chat-long": _tokens(
        "1", "2", rules=[_tokens("4", "9", output_above=25), _tokens("3", "4.333333333333333", context_above=30)]
    ),
}
_BOOKS = {
    "first": {
        "groups": {"default": "1", "half": "0.5", "gift": "0"},
        "group_for_group": {"half": {"default": "0.9"}},
        "tools": {},
        "models": _COMMON | {"chat": _tokens("2", "4"), "old": _tokens("0.01", "0.03", "0.001")},
        "channels": {"east": {"cost_ratio": "0.7"}, "west": {"models": {"chat": _tokens("1.5", "4.5")}}},
    },
    "dearer": {
        "groups": {"default": "1", "half": "0.55", "gift": "0", "vip": "2"},
        "group_for_group": {},
        "tools": {"search": "0.02"},
        "models": _COMMON | {"chat": _tokens("3", "6"), "new": _tokens("2.3", "1")},
        "channels": {"east": {"cost_ratio": "0.55", "models": {"chat": _tokens("0.003", "7")}}},
    },
    "cheaper": {
        "groups": {"default": "1", "vip": "1.5"},
        "group_for_group": {"vip": {"default": "0.7"}},
        "tools": {"search": "0.01"},
        "models": _COMMON | {"chat": _tokens("1", "2"), "old": _tokens("2", "2"), "new": _tokens("0", "2", "0")},
    },
}
DOCUMENTS = {name: parse_prices(json.dumps(book).encode()).document for name, book in _BOOKS.items()}
BOOK_OF = {DOCUMENTS[name]: book | {"name": name} for name, book in _BOOKS.items()}
