"""A billing expression, as the price of one model in a price file."""

import json

from fuzz.targets import price_files
from quotad.importers.prices.newapi import BILLING_EXPR, BILLING_MODE

TOKENS = 'tier( "a", ) ? : && || ! <= >= == != < + - * / p c cr cc cc1h ai ao img img_o len hour( weekday( "UTC" 1e99 0'
WORDS = [token.encode() for token in TOKENS.split()]


def seeds():
    return [
        b'len <= 1000 ? tier("short", p * 2 + c * 12 + cr * 0.2) : tier("long", p * 4 + c * 18 + cr * 0.4)',
        b'v1:tier("flat", 1_000 + len * 6 / 3 - -p * 2)',
        b'(hour("Asia/Shanghai") >= 8 && weekday("Asia/Shanghai") != 0 ? 2 : 1) * tier("a", p + c + cc1h * 3)',
        b'!(c > 200 || len < 5) ? tier("a", ai * 9 + ao + img * 2 + p) : tier("b", c / 4)',
    ]


def check(data):
    options = {BILLING_MODE: {"m": "tiered_expr"}, BILLING_EXPR: {"m": data.decode(errors="replace")}}
    return price_files.check(json.dumps(options).encode())
