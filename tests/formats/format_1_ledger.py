"""Fills a ledger with every kind of record that format 1 has. Part of write_format_1.py."""

import time
from datetime import UTC, datetime, timedelta

import grpc
from transcript import ask

from quotad.v1 import admin_pb2, admin_pb2_grpc
from quotad.v1.usage_pb2 import Usage
from tests.support.calls import eventually

PRICES = """
[groups]
default = 1
vip = 0.8
gold = 0.9

[group_for_group.gold]
vip = 0.5

[tools]
web_search = 10
"web_search:small*" = 5

[models.large]
input = 3
cache_read = 0.3
cache_write = 3.75
output = 15

[[models.large.rules]]
name = "long context"
context_above = 200000
uncounted = ["cache_read"]
input = 6
cache_read = 0.6
cache_write = 7.5
output = 22.5

[[models.large.rules]]
service_tier = "batch"
input = 1.5
cache_read = 0.15
cache_write = 1.875
output = 7.5

[models."large-20*"]
alias = "large"

[models.small]
model_ratio = 0.125
completion_ratio = 8
cache_ratio = 0.1
audio_ratio = 16
audio_completion_ratio = 2
image_ratio = 3

[models.nightly]
input = 2
output = 8

[[models.nightly.rules]]
name = "weekend nights"
hours = ["22:00-06:00"]
weekdays = ["sat", "sun"]
zone = "Asia/Shanghai"
input = 0.5
output = 2

[[models.nightly.rules]]
since = "2020-02-01T08:00:00Z"
output_up_to = 1000
input = 1
output = 4

[models.painter]
per_call = 0.04

[models.film]
per_second = 0.1
"""
FAR_OFF = "2090-01-01T00:00:00Z"
MONTHLY = {"unit": "PERIOD_UNIT_MONTH", "time_zone": "Europe/Berlin"}
TOKENS = {"input_tokens": 1000, "output_tokens": 200}
FEWER_TOKENS = {"input_tokens": 700, "cache_read_tokens": 150, "output_tokens": 90}
EVERY_COUNT = {field.name: 101 * field.number for field in Usage.DESCRIPTOR.fields if field.name.endswith("_tokens")}
USAGES = [
    ("small", EVERY_COUNT | {"tool_calls": {"web_search": 2}}),
    ("large-2030", TOKENS | {"other_models": [{"model": "small", "usage": TOKENS}]}),
    ("large", {"input_tokens": 200_001, "output_tokens": 10}),
    ("large", TOKENS | {"service_tier": "SERVICE_TIER_BATCH"}),
    ("painter", {"calls": 2, "multipliers": {"size": "2.333333"}}),
    ("film", {"duration": "2.500s"}),
]
TURN_S = 4


class Caller:
    """Calls a daemon, and keeps what a later release is to be asked about."""

    def __init__(self):
        self.daemon = None
        self.retries, self.unsettled, self.refundable, self.secrets = [], [], [], {}

    def call(self, method, **request):
        answer = ask(self.daemon, method, request)
        assert "refused" not in answer, (method, request, answer)
        return answer

    def keep(self, method, **request):
        answer = self.call(method, **request)
        again = answer | {"repeated": True} if "repeated" in answer else answer
        self.retries.append({"method": method, "request": request, "answer": again})
        return answer

    def create(self, name, quota=0, parent="", **rules):
        spec = {"name": name, "opening_quota": quota, "parent": parent, "wallet": bool(quota), "rules": rules}
        self.call("CreateAccounts", accounts=[spec])
        return name

    def reserve(self, account, model="large", **more):
        return self.call("Reserve", account=account, model=model, estimate=TOKENS, **more)["reservation_id"]

    def leave_open(self, account, request_id, model="large", **more):
        request = {"account": account, "request_id": request_id, "model": model, "estimate": TOKENS, **more}
        self.unsettled.append(self.keep("Reserve", **request)["reservation_id"])
        return self.unsettled[-1]

    def commit(self, hold, **more):
        return self.keep("Commit", reservation_id=hold, usage=FEWER_TOKENS, **more)["receipt_id"]

    def bill(self, account, model="large", **more):
        return self.commit(self.reserve(account, model, **more))

    def fee(self, account, request_id, quota):
        self.keep("Charge", account=account, request_id=request_id, flat={"quota": quota, "label": "storage"})

    def set_price(self, model, *values):
        self.daemon.cli("prices", "set", model, *values, "--note", f"new price of {model}")
        return self.call("GetPrices")["version"]["version"]

    def lease(self, account):
        """At a sidecar: keeps an account busy until its calls are decided there."""

        def is_leased():
            hold = self.reserve(account)
            self.call("Release", reservation_id=hold)
            return not hold.startswith("0-")

        eventually(is_leased)


def forget(caller):
    """For a daemon that remembers expired holds and the ids of Charges for a second."""
    caller.create("forgetful", 100_000)
    caller.call("Charge", account="forgetful", request_id="forgotten", model="large", usage=TOKENS)
    hold = caller.reserve("forgetful", ttl="0.100s")
    time.sleep(3)
    retry = {"reservation_id": hold, "usage": TOKENS}
    caller.retries.append({"method": "Commit", "request": retry, "answer": {"refused": "RESERVATION_TOO_OLD"}})


def fill(caller, era, admin_address):
    """Every name starts with `era`, so that a ledger can be filled before a snapshot and again after it."""
    team = _tree(caller, era)
    _holds(caller, era, team)
    _charges(caller, era, team)
    _grants(caller, era)
    _periods(caller, era)
    _rules(caller, era)
    _tokens(caller, era, admin_address)
    _corrections(caller, era, team)


def _tree(caller, era):
    root = caller.create(
        era,
        50_000_000,
        group="gold",
        credit_line_quota=1000,
        budgets={"ever": {"limit_quota": 40_000_000}, "large": {"limit_quota": 9_000_000, "models": ["large*"]}},
        tokens_per_minute=10**9,
    )
    branch = caller.create(f"{era}/研究, R&D", parent=root, ratios={"small*": "0.75"}, requests_per_minute=10_000)
    caller.create(f"{era}/own-wallet", 70_000, branch, allowed_models=["small", "large*"], allowed_groups=["gold"])
    caller.keep("Credit", id="payment", account=root, quota=123_456, reason="invoice №7")
    caller.keep("Debit", id="chargeback", account=root, quota=3456, reason="disputed")
    return caller.create(f"{era}/team", parent=branch, max_open_reservations=50, expire_time=FAR_OFF)


def _holds(caller, era, team):
    caller.leave_open(team, "open", group="vip", tags={"project": "β", "era": era})
    caller.leave_open(team, "negotiated", "small")
    caller.leave_open(team, "timed", "nightly")
    extended = caller.reserve(team)
    caller.call("Extend", reservation_id=extended, estimate={"input_tokens": 5000, "output_tokens": 900})
    switched = caller.reserve(team)
    caller.call("Extend", reservation_id=switched, model="small", group="vip")
    expired, late, freed = caller.reserve(team, ttl="0.050s"), caller.reserve(team, ttl="0.050s"), caller.reserve(team)
    caller.call("ExpireReservation", reservation_id=freed)
    caller.unsettled += [extended, switched, expired, freed]
    caller.keep("Release", reservation_id=caller.reserve(team))
    time.sleep(0.5)
    caller.commit(late)
    before_the_model = caller.reserve(team)
    caller.set_price(f"{era}-model", "input=1", "output=2")
    caller.commit(before_the_model, model=f"{era}-model")


def _charges(caller, era, team):
    caller.commit(caller.reserve(team, request_id="tagged", tags={"project": "β"}), tags={"era": era}, itemise=True)
    for number, (model, usage) in enumerate(USAGES):
        caller.keep("Charge", account=team, request_id=f"charge-{number}", model=model, usage=usage, tags={"era": era})
    caller.fee(team, "fee", 2500)
    contradiction = '{"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}}'
    reported = {"format": "USAGE_FORMAT_OPENAI_CHAT", "json": contradiction}
    caller.keep("Commit", reservation_id=caller.reserve(team), provider_usage=reported)


def _grants(caller, era):
    account = caller.create(f"{era}-grants", 100_000)
    caller.keep("CreateGrant", account=account, grant={"id": "cancelled", "quota": 9000, "priority": 9})
    paid_by_the_cancelled = caller.bill(account)
    caller.leave_open(account, "on an ended grant")
    caller.call("CancelGrant", account=account, id="cancelled")
    caller.keep("Refund", id="expires at once", receipt_id=paid_by_the_cancelled, quota=100)
    scoped = {"models": ["large*"], "groups": ["default"], "expire_time": FAR_OFF, "reason": "welcome"}
    caller.keep("CreateGrant", account=account, grant={"id": "scoped", "quota": 1000, "priority": 2, **scoped})
    caller.keep("CreateGrant", account=account, grant={"id": "plain", "quota": 20_000, "priority": -1})
    caller.refundable.append(caller.bill(account))
    caller.keep("Refund", id="part", receipt_id=caller.refundable[-1], quota=900, reason="slow answer")
    caller.leave_open(account, "on a grant")
    caller.keep("Debit", id="into the grants", account=account, quota=101_000)


def _periods(caller, era):
    """The fixed periods turn once, now, and then last for decades. Nothing is spent of the calendar's."""
    turn = (datetime.now(UTC) + timedelta(seconds=TURN_S)).isoformat(timespec="seconds")
    period = {"every": f"{20_000 * 86_400}s", "start_time": turn}
    account = caller.create(f"{era}-periods", 100_000, budgets={"term": {"limit_quota": 50_000, "period": period}})
    caller.keep("CreateGrant", account=account, grant={"id": "subscription", "quota": 30_000, "renewal": period})
    caller.call("CreateGrant", account=account, grant={"id": "brief", "quota": 77, "priority": -1, "expire_time": turn})
    caller.refundable.append(caller.bill(account))
    caller.leave_open(account, "in the old period")
    time.sleep(TURN_S)
    caller.bill(account)
    calendar = caller.create(f"{era}-calendar", 1, budgets={"month": {"limit_quota": 7000, "period": MONTHLY}})
    caller.keep("CreateGrant", account=calendar, grant={"id": "monthly", "quota": 5000, "renewal": MONTHLY})


def _rules(caller, era):
    soft = {"soft": {"limit_quota": 4000, "soft": True, "alert_percent": 25}}
    debtor = caller.create(f"{era}-debtor", 8000, low_balance_quota=7000, budgets=soft)
    caller.bill(debtor)
    caller.leave_open(debtor, "past a soft budget")
    caller.fee(debtor, "into debt", 9000)
    caller.leave_open(caller.create(f"{era}-shadow", 1, shadow=True), "waived")
    caller.bill(caller.create(f"={era}-unlimited", unlimited=True))
    for rule in "disabled", "closed":
        caller.call("UpdateAccount", account=caller.create(f"{era}-{rule}", 5), rules={rule: True}, update_mask=rule)
    caller.call("CreateAccounts", accounts=[{"name": f"{era}-test", "test": True, "opening_quota": 9000}])
    caller.bill(f"{era}-test")
    caller.call("SetAccountTemplate")
    template = {"parent": era, "wallet": True, "opening_quota": 25_000, "rules": {"group": "vip"}}
    caller.call("SetAccountTemplate", template=template)
    caller.bill(f"{era}/first-use")


def _tokens(caller, era, admin_address):
    tokens = {
        "confined": {"role": "ROLE_GATEWAY", "account": era},
        "revoked": {"role": "ROLE_GATEWAY"},
        "viewer": {"role": "ROLE_VIEWER"},
        "shop": {"role": "ROLE_ACCOUNTS", "daily_quota": 10_000, "groups": ["vip"]},
    }
    for name, token in tokens.items():
        created = caller.call("CreateToken", token={"name": f"{era}-{name}", **token})
        caller.secrets[f"{era}-{name}"] = created["secret"]
    caller.call("RevokeToken", name=f"{era}-revoked")
    with grpc.insecure_channel(admin_address) as channel:
        admin_pb2_grpc.AdminServiceStub(channel).Credit(
            admin_pb2.CreditRequest(id="from the shop", account=era, quota=4000),
            metadata=[("authorization", f"Bearer {caller.secrets[f'{era}-shop']}")],
        )


def _corrections(caller, era, team):
    dear, cheap = caller.bill(team), caller.bill(team, "small")
    caller.set_price("large", f"output={14 if era == 'early' else 13}")
    version = caller.set_price("small", f"model_ratio={0.25 if era == 'early' else 0.5}")
    repricing = {"price_version": version, "allow_charges": True, "apply": True, "reason": "wrong price"}
    caller.call("Reprice", receipt_ids=[dear, cheap], **repricing)
    caller.refundable += [dear, cheap]
