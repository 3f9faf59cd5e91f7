"""Seeded requests from gateways and operators, who know only what they have been told in replies.

Amounts are small and round, so that limits bind often and are often met exactly.
"""

from copy import copy
from itertools import cycle

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from quotad.v1 import admin_pb2 as admin
from quotad.v1 import quota_pb2 as quota
from quotad.v1.account_pb2 import AccountRules, AccountSpec, Budget, Grant, Period
from quotad.v1.history_pb2 import RepriceRequest
from quotad.v1.usage_pb2 import Usage
from tests.simulation.price_books import DOCUMENTS

MAX = 2**63 - 1
DAY_S = 86_400
MODELS = ["chat"] * 9 + ["chat-long"] * 4 + ["image", "image", "free", "old", "new"]
GROUPS = [""] * 14 + ["default", "half", "half", "gift", "vip"]
MODEL_PATTERNS = [["chat"], ["chat*"], ["image", "*-long"], ["*"]]
ZONES = ["", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]
LIMITING_RULES = ["budgets"] * 4 + ["requests_per_minute", "tokens_per_minute", "max_open_reservations", "ratios"]
WALLET_RULES = ["credit_line_quota", "credit_line_quota", "low_balance_quota", "low_balance_quota", "unlimited"]
BARRING_RULES = ["group", "group", "disabled", "closed", "expire_time", "allowed_models", "allowed_groups"]


class Workload:
    """Each seed draws its own mix, so that some seeds dwell on what others never do.

    A `careful` one does nothing that is allowed to pass a limit.
    """

    def __init__(self, random, careful):
        self.random, self.careful, self.now_ms = random, careful, 0
        self.wallets, self.accounts, self.receipts, self.grants, self.settled = [], [], [], [], []
        self.holds, self.price_version, self.count = {}, 1, 0
        self.channels = cycle(["east", "", "west", "", "", "east", "unlisted"])
        self.huge_share = random.choice([0, 0, 0, 0.02, 0.25])
        mix = {
            self.reserve: 16, self.commit: 8, self.release: 2, self.extend: 4, self.credit: 1.5, self.debit: 1,
            self.create_grant: 3, self.cancel_grant: 0.7, self.refund: 2, self.expire_reservation: 0.5,
            self.set_prices: 0.8, self.create_account: 0.4, self.set_template: 0.3, self.read: 3,
        }  # fmt: skip
        if not careful:
            mix |= {self.charge: 3, self.update_account: 3, self.reprice: 1}
        self.makers = list(mix)
        self.weights = [weight * random.choice([0.3, 1, 1, 2]) for weight in mix.values()]

    def opening(self):
        yield admin.SetPricesRequest(document=DOCUMENTS["first"])
        for _ in range(self.random.randint(1, 4)):
            yield self.create_account()
        if self.chance(0.02):
            yield admin.CreateAccountsRequest(accounts=[AccountSpec(name="0")])
            for depth in range(1, 9):
                yield admin.CreateAccountsRequest(accounts=[AccountSpec(name=str(depth), parent=str(depth - 1))])
        if self.chance(0.01):
            yield admin.CreateAccountsRequest(accounts=[AccountSpec(name="hoarder")])
            for number in range(101):
                yield admin.CreateGrantRequest(account="hoarder", grant=Grant(id=str(number), quota=1))

    def request(self):
        request = self.random.choices(self.makers, self.weights)[0]()
        if hasattr(request, "channel"):
            request.channel = next(self.channels)
        return request

    def hear(self, request, response):
        match response:
            case quota.ReserveResponse():
                self.holds[response.reservation_id] = copy(request.estimate)
                self.holds[response.reservation_id].output_tokens = response.max_output_tokens
            case admin.CreateAccountsResponse():
                self.accounts += [spec.name for spec in request.accounts]
                self.wallets += [spec.name for spec in request.accounts if spec.wallet or not spec.parent]
            case admin.CreateGrantResponse():
                self.grants.append((request.account, request.grant.id))
            case admin.SetPricesResponse():
                self.price_version = response.version.version
            case quota.CommitResponse() | quota.ChargeResponse():
                self.receipts.append(response.receipt_id)
        if isinstance(request, quota.CommitRequest | quota.ReleaseRequest) and request.reservation_id in self.holds:
            del self.holds[request.reservation_id]
            self.settled.append(request.reservation_id)

    # Values

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def amount(self):
        if self.chance(self.huge_share):
            return self.pick(MAX, MAX - 100, MAX // 2, MAX // 2 + 1, MAX // 3)
        return self.pick(0, -1) if self.chance(0.01) else self.pick(1, 10, 30, 50, 60, 100, 100, 200, 300, 1000)

    def tokens(self):
        if self.chance(self.huge_share / 2):
            return self.pick(MAX, MAX // 2, MAX // 4, MAX // 8)
        return -1 if self.chance(0.005) else self.pick(0, 1, 5, 10, 10, 20, 20, 25, 30, 50, 101)

    def usage(self):
        usage = Usage(input_tokens=self.tokens(), output_tokens=self.tokens())
        if self.chance(0.15):
            usage.cache_read_tokens = self.tokens()
        if self.chance(0.04):
            usage.tool_calls["search"] = 2
        return usage

    def ttl(self):
        seconds = self.pick(1, 30, 60, 3600, 2 * DAY_S, 7 * DAY_S) if self.chance(0.98) else self.pick(-1, 8 * DAY_S)
        return Duration(seconds=seconds) if self.chance(0.6) else None

    def soon(self):
        return Timestamp(seconds=self.now_ms // 1000 + self.pick(0, 2, 30, 60, 600, DAY_S, 40 * DAY_S))

    def period(self):
        start = self.soon() if self.chance(0.3) else None
        if self.chance(0.6):
            return Period(every=Duration(seconds=self.pick(1, 30, 60, 3600)), start_time=start)
        zone = self.random.choice(ZONES) if self.chance(0.97) else "Mars/Olympus"
        return Period(unit=self.pick(1, 1, 2, 3), time_zone=zone, start_time=start)

    def new_id(self):
        """Now and then one that has been used."""
        self.count += 1
        return f"id{self.count - self.random.randint(1, 3) * self.chance(0.1)}"

    def account(self):
        return self.pick(*self.accounts) if self.accounts and self.chance(0.94) else self.pick("guest", "visitor")

    def wallet(self):
        return self.pick(*self.wallets) if self.wallets and self.chance(0.9) else self.account()

    def reservation_id(self):
        if self.holds and self.chance(0.88):
            return self.pick(*list(self.holds)[-self.pick(2, 4, 100) :])
        return self.pick(*self.settled) if self.settled and self.chance(0.9) else "0-0123456789abcdef-1-0"

    def rule(self, field):
        match field:
            case "budgets":
                return {name: self.budget() for name in self.random.sample("abc", self.pick(1, 1, 2))}
            case "requests_per_minute" | "max_open_reservations":
                return self.pick(1, 2, 3, 5)
            case "tokens_per_minute":
                return self.pick(40, 100, 300)
            case "credit_line_quota" | "low_balance_quota":
                return abs(self.amount())
            case "ratios":
                return {
                    pattern: self.pick("0", "0.25", "2") for pattern in self.random.sample(["chat", "chat*", "*"], 2)
                }
            case "group":
                return self.pick("default", "half", "half", "vip")
            case "expire_time":
                return self.soon()
            case "allowed_models":
                return self.pick(*MODEL_PATTERNS)
            case "allowed_groups":
                return self.pick(["default"], ["default", "h*"])
        return True

    def budget(self):
        return Budget(
            limit_quota=self.amount() if self.chance(0.5) else 300,
            period=self.period() if self.chance(0.7) else None,
            models=self.pick(*MODEL_PATTERNS) if self.chance(0.45) else [],
            soft=self.chance(0.15),
            alert_percent=(percent := self.pick(0, 0, 50, 100)),
            more_alert_percents=[10, 50, 90] if percent else [],
        )

    def rule_names(self, has_wallet):
        names = LIMITING_RULES * 2 + WALLET_RULES * (has_wallet or self.chance(0.1))
        return names + BARRING_RULES * self.chance(0.5) + ["shadow", "shadow"] * (not self.careful)

    def spec(self, name):
        parent = self.account() if self.accounts and self.chance(0.8) else ""
        parent = self.accounts[-1] if parent and self.chance(0.5) else parent
        has_wallet = not parent or self.chance(0.2)
        fields = self.random.sample(self.rule_names(has_wallet), self.pick(0, 1, 1, 2))
        opening = self.pick(0, self.amount(), 500, 2000, 2000) if has_wallet or self.chance(0.02) else 0
        return AccountSpec(
            name=name,
            parent=parent,
            wallet=has_wallet,
            rules=AccountRules(**{field: self.rule(field) for field in fields}),
            opening_quota=abs(opening) if self.careful else opening,
        )

    # Gateways

    def reserve(self):
        return quota.ReserveRequest(
            request_id=self.new_id() if self.chance(0.7) else "",
            account=self.account(),
            model=self.pick(*MODELS),
            group=self.pick(*GROUPS),
            estimate=self.usage(),
            ttl=self.ttl(),
            tags={"job": "a"} if self.chance(0.1) else None,
            fit_output=self.chance(0.25),
        )

    def commit(self):
        if not self.holds and self.chance(0.8):
            return self.reserve()
        request = quota.CommitRequest(reservation_id=self.reservation_id(), itemise=self.chance(0.1))
        if self.careful or self.chance(0.4):
            request.usage.CopyFrom(self.holds.get(request.reservation_id, Usage()))
            request.usage.output_tokens //= self.pick(1, 1, 2)
        elif self.chance(0.98):
            request.usage.CopyFrom(self.usage())
            self._maybe_switch(request)
        request.ignore_extends, request.estimated = self.chance(0.5), self.chance(0.05)
        if self.chance(0.05):
            request.tags["note"] = "x" * 300
        return request

    def release(self):
        return quota.ReleaseRequest(reservation_id=self.reservation_id())

    def extend(self):
        if not self.holds and self.chance(0.8):
            return self.reserve()
        estimate = self.usage() if self.chance(0.7) else None
        request = quota.ExtendRequest(reservation_id=self.reservation_id(), estimate=estimate, ttl=self.ttl())
        if not self.careful:
            self._maybe_switch(request)
        return request

    def _maybe_switch(self, request):
        if self.chance(0.45):
            request.model, request.group = self.pick(*MODELS[6:], "new", "old", ""), self.pick(*GROUPS)

    def charge(self):
        request = quota.ChargeRequest(request_id=self.new_id(), account=self.account(), itemise=self.chance(0.1))
        if self.chance(0.2):
            request.age.seconds = self.pick(0, 4, 5, 60, 3599, 3600)
        if self.chance(0.02):
            request.ledger_id = "another"
        if self.chance(0.4):
            request.flat.quota, request.flat.label = self.amount(), "fee"
        else:
            request.model, request.group = self.pick(*MODELS), self.pick(*GROUPS)
            request.usage.CopyFrom(self.usage())
        return request

    # Operators

    def create_account(self):
        names = [f"account{len(self.accounts) + offset}" for offset in range(self.pick(1, 1, 2))]
        return admin.CreateAccountsRequest(accounts=[self.spec(name) for name in names])

    def set_template(self):
        return admin.SetAccountTemplateRequest(template=self.spec("") if self.chance(0.85) else None)

    def update_account(self):
        account = self.account()
        field = self.pick(*self.rule_names(account in self.wallets))
        rules = AccountRules(**{field: self.rule(field)} if self.chance(0.75) else {})
        path = (
            f"budgets.{self.pick(*sorted(rules.budgets) or 'a')}" if field == "budgets" and self.chance(0.7) else field
        )
        return admin.UpdateAccountRequest(account=account, rules=rules, update_mask={"paths": [path]})

    def credit(self):
        return admin.CreditRequest(id=self.new_id(), account=self.wallet(), quota=self.amount())

    def debit(self):
        allow_debt = not self.careful and self.chance(0.4)
        return admin.DebitRequest(id=self.new_id(), account=self.wallet(), quota=self.amount(), allow_debt=allow_debt)

    def create_grant(self):
        grant = Grant(
            id=self.new_id(),
            quota=self.amount(),
            priority=self.pick(0, 0, 1, -1),
            expire_time=self.soon() if self.chance(0.5) else None,
            renewal=self.period() if self.chance(0.35) else None,
            models=self.pick(*MODEL_PATTERNS) if self.chance(0.3) else [],
            groups=[self.pick("default", "h*")] if self.chance(0.15) else [],
        )
        return admin.CreateGrantRequest(account=self.wallet(), grant=grant)

    def cancel_grant(self):
        account, id = self.pick(*self.grants) if self.grants else (self.wallet(), "none")
        return admin.CancelGrantRequest(account=account, id=id)

    def refund(self):
        receipt_id = self.pick(*self.receipts[-4:]) if self.receipts and self.chance(0.95) else self.reservation_id()
        return admin.RefundRequest(id=self.new_id(), receipt_id=receipt_id, quota=self.pick(0, 1, 10, self.amount()))

    def expire_reservation(self):
        return admin.ExpireReservationRequest(reservation_id=self.reservation_id())

    def set_prices(self):
        base = self.price_version - self.chance(0.1)
        return admin.SetPricesRequest(document=self.pick(*DOCUMENTS.values()), base_version=base)

    def reprice(self):
        return RepriceRequest(
            receipt_ids=list(dict.fromkeys(self.receipts[-6:])),
            price_version=self.price_version + self.pick(0, 0, 0, -1, 1),
            allow_charges=self.chance(0.7),
            apply=self.chance(0.9),
        )

    def read(self):
        if self.chance(0.1):
            return admin.GetPricesRequest(version=self.random.randint(0, self.price_version + 1))
        if self.chance(0.2):
            return admin.ListReservationsRequest(under=self.pick("", self.account()))
        return admin.GetAccountRequest(
            account=self.account(), model=self.pick("", *MODELS[8:]), group=self.pick(*GROUPS)
        )
