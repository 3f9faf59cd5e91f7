"""The accounts of a run, and the judge. It works from what gateways were told, and from the journals' raw records."""

import json
from collections import Counter, defaultdict

from quotad.admin import accounts, money, prices, tokens
from quotad.audit.audit import Auditor
from quotad.importers.prices.files import parse_prices
from quotad.journal.v1.journal_pb2 import Records
from quotad.v1 import admin_pb2
from quotad.v1.token_pb2 import ROLE_GATEWAY, Token
from tests.sidecar.fleet.world import EPOCH_MS

PERIOD_MS = 5000
REQUESTS_PER_MINUTE = 4
# For each account: its wallet, the budgets above it, and the ratio that it pays.
ACCOUNTS = {
    "solo": ("solo", (), 1),
    "granted": ("granted", (), 1),
    "limited": ("limited", (), 1),
    "key": ("org", ("lifetime",), 3),
    "other-key": ("org", ("lifetime", "periodic"), 2),
}
UNIT_PRICES = (1, 2, 5)
DOCUMENTS = [
    parse_prices(
        json.dumps(
            {
                "groups": {"default": "1", "vip": "7"},
                "group_for_group": {"vip": {"default": "3"}},
                "tools": {},
                "models": {"unit": {"input": str(2 * price), "output": "2"}},
                "channels": {"east": {"models": {"unit": {"input": "0.5"}}}},
            }
        ).encode()
    ).document
    for price in UNIT_PRICES
]


class Books:
    def __init__(self, world, authority, gateways_jobs):
        self._world, self._authority, self._jobs = world, authority, gateways_jobs
        sizes = (1000, 4000, 15_000, 10**7)
        self.credited = {wallet: world.random.choice(sizes) for wallet in ("solo", "granted", "limited", "org")}
        self.limits = {"lifetime": world.random.choice(sizes), "periodic": world.random.choice(sizes)}
        self.price_version = 0
        self.solo_refuses_from_ms = None
        self.abandoned = set()  # Numbers of the nodes that were retired with records unreported.

    @property
    def _may_overspend(self):
        return self.abandoned or any((job.used_tokens or 0) > job.tokens for job in self._jobs)

    @property
    def unit_price(self):
        return UNIT_PRICES[(self._authority.ledger.state.book.version - 1) % len(UNIT_PRICES)]

    def open(self):
        credited, command = self.credited, self._authority.command
        self.change_prices()
        period = {"every": {"seconds": PERIOD_MS // 1000}, "start_time": {"seconds": EPOCH_MS // 1000}}
        periodic = {"periodic": {"limit_quota": self.limits["periodic"], "period": period}}
        lifetime = {"lifetime": {"limit_quota": self.limits["lifetime"]}}
        specs = [
            {"name": "solo", "opening_quota": credited["solo"]},
            {"name": "granted", "opening_quota": credited["granted"] // 10},
            {
                "name": "limited",
                "opening_quota": credited["limited"],
                "rules": {"requests_per_minute": REQUESTS_PER_MINUTE},
            },
            {"name": "org", "opening_quota": credited["org"], "rules": {"group": "vip"}},
            {"name": "team", "parent": "org", "rules": {"budgets": lifetime}},
            {"name": "key", "parent": "team", "rules": {"group": "default"}},
            {"name": "other-key", "parent": "team", "rules": {"budgets": periodic, "ratios": {"un*": "2"}}},
        ]
        command(accounts.create_accounts, admin_pb2.CreateAccountsRequest(accounts=specs))
        for number, share in enumerate((4, 5)):
            expiry = {"seconds": EPOCH_MS // 1000 + self._world.random.randint(2, 30)}
            grant = {"id": f"g{number}", "quota": credited["granted"] // 10 * share, "expire_time": expiry}
            command(money.create_grant, admin_pb2.CreateGrantRequest(account="granted", grant=grant))
        for name, top in (("all", ""), ("team", "team")):
            token = Token(name=name, role=ROLE_GATEWAY, account=top)
            command(lambda actor, token: tokens.store_token(actor, token, token.name), token)

    def change_prices(self):
        if self._authority.ledger:
            book = self._authority.ledger.state.book
            version = book.version if book else 0
            self.price_version = max(self.price_version, version + 1)
            document = DOCUMENTS[version % len(DOCUMENTS)]
            self._authority.command(
                prices.set_prices, admin_pb2.SetPricesRequest(document=document, base_version=version)
            )

    def credit(self, wallet, quota):
        if self._authority.ledger:
            self.credited[wallet] += quota
            request = admin_pb2.CreditRequest(
                id=f"c{self._world.now}-{self.credited[wallet]}", account=wallet, quota=quota
            )
            self._authority.command(money.credit, request)

    def set_solo_disabled(self, disabled):
        request = admin_pb2.UpdateAccountRequest(
            account="solo", rules={"disabled": disabled}, update_mask={"paths": ["disabled"]}
        )
        return self._authority.command(accounts.update_account, request)

    def check_admission(self, job):
        wallet, _, ratio = ACCOUNTS[job.account]
        fair = [job.tokens * ratio * price for price in UNIT_PRICES[: self.price_version]]
        assert job.held in fair, f"{job} is at no price that the account has had"
        assert job.token == "all" or wallet == "org", f"{job} is beyond its token's subtree"
        if job.account == "solo" and self.solo_refuses_from_ms is not None:
            assert job.started_ms < self.solo_refuses_from_ms, f"{job} was admitted on a disabled account"
        self._check_limits(lambda job: job.held + (job.charged or 0))

    def _check_limits(self, amount_of):
        if self._may_overspend:
            return
        used = Counter()
        for job in self._jobs:
            if quota := amount_of(job):
                wallet, budgets, _ = ACCOUNTS[job.account]
                used[wallet] += quota
                used["lifetime"] += quota * ("lifetime" in budgets)
                if "periodic" in budgets and job.started_ms // PERIOD_MS == job.reserved_ms // PERIOD_MS:
                    used["periodic", job.started_ms // PERIOD_MS] += min(quota, job.first_held)
        for what, quota in used.items():
            most = (self.credited | self.limits)[what if isinstance(what, str) else what[0]]
            assert quota <= most, f"{what} has {most}, and {quota} is spent or held"

    def check_at_rest(self, nodes):
        """Every job is over, every node has reported, and every hold has expired."""
        receipts, held_at = defaultdict(list), defaultdict(set)
        for machine in (self._authority, *nodes):
            for record in Records.FromString(b"".join(block.records for block in machine.disk.written)).records:
                if record.HasField("reserved") and not record.reserved.HasField("origin"):
                    held_at[record.reserved.hold.carried.tags["job"]].add(machine.name)
                elif record.HasField("receipt") and machine is self._authority:
                    receipts[record.receipt.tags["job"]].append(record.receipt.quota)
        for job in self._jobs:
            assert len(held_at[job.name]) <= 1, f"{job} was held at {held_at[job.name]}"
            self._check_charges(job, receipts[job.name], {node.number for node in nodes})
        self._check_limits(lambda job: sum(receipts[job.name]))
        limited = [job for job in self._jobs if job.account == "limited" and job.reservation_id]
        assert len(limited) <= REQUESTS_PER_MINUTE, "the rate limit was passed"

        auditor = Auditor(self._authority.disk)
        for block in self._authority.disk.written:
            auditor.add(block)
        report = auditor.finish()
        assert report.faults == []
        used = sum(job.used_tokens for job in self._jobs if receipts[job.name])
        assert float(report.channels.get("east", {}).get("cost_quota", 0)) == used / 4, "a cost was lost"
        assert report.totals["held"] == 0, "money is still held"
        assert self._may_overspend or min(account.balance for account in auditor.state.accounts) >= 0, (
            "a wallet is in debt"
        )

    def _check_charges(self, job, booked, surviving):
        assert job.outcome, f"{job} never finished"
        assert len(booked) <= 1, f"{job} was charged {booked}"
        maker = int(job.reservation_id.partition("-")[0] or "0", 16)
        if job.used_tokens is None:
            assert not booked, f"{job} was charged {booked}"
            return
        assert job.outcome == "committed" or maker, f"{job} could not be committed"
        if job.outcome == "UNKNOWN_RESERVATION":
            assert maker in self.abandoned, f"{job} could not be committed"
        elif maker not in self.abandoned or maker in surviving:
            assert booked, f"{job} was lost"
        if booked:
            assert job.charged in (None, booked[0]), f"{job} was booked as {booked}"
            assert booked[0] * job.first_tokens == job.first_held * job.used_tokens, f"{job} changed its price"
