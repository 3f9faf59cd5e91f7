"""The prices and charges that the console's tests look at."""

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;</td>#?%41"
BULK = {f"bulk-{number:04}": number / 8 for number in range(1, 7001)}
PRICES = {
    "ModelRatio": {"small": 0.125, "large": 1.25, MARKUP: 1, **BULK},
    "CompletionRatio": {"small": 8, "large": 6, MARKUP: 1, **dict.fromkeys(BULK, 2)},
    "CacheRatio": {"small": 1, "large": 0.1},
    "ModelPrice": {"painter": 0.12},
    "GroupRatio": {"default": 1, "relay": 0.3, MARKUP: 2},
}
# The model, group, usage and dollars.
CHECKS = {
    "one": ("small", "default", {"input_tokens": 62, "cache_read_tokens": 3072, "output_tokens": 1193}, "0.003170"),
    "two": ("small", "default", {"input_tokens": 827, "cache_read_tokens": 0, "output_tokens": 338}, "0.000883"),
    "three": ("large", "relay", {"input_tokens": 357360, "cache_read_tokens": 30208, "output_tokens": 100}, "0.270736"),
}
SHOP_PRICES = """
[groups]
default = 1
vip = 0.5

[tools]
web_search = 10

[models.unit]
input = 2
output = 2

[models.thirds]
input = 3
output = 10
audio_input = 10

[[models.thirds.rules]]
service_tier = "priority"
input = 6
output = 20
audio_input = 20
reasoning = 40

[models.raised]
input = 0.135
output = 1

[[models.raised.rules]]
name = "new list"
since = 2025-01-01T00:00:00Z
input = 55
output = 60

[models.film]
per_second = 0.1

[models.tiny]
input = 0.4
output = 0.4

[channels.wholesaler]
cost_ratio = 0.4
"""
