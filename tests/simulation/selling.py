"""A workload that also has plans, sessions, windows from first use, rollover, raises and labels."""

from quotad.v1 import admin_pb2 as admin
from quotad.v1.account_pb2 import Grant
from quotad.v1.plan_pb2 import DeletePlanRequest, SetPlanRequest
from tests.simulation.workload import MODEL_PATTERNS, Workload

PLAN_RULES = ["budgets"] * 3 + ["group", "allowed_models", "requests_per_minute", "max_open_reservations"]


class SellingWorkload(Workload):
    def __init__(self, random):
        super().__init__(random, careful=False)
        self.makers += [self.set_plan, self.subscribe, self.raise_budget, self.delete_plan, self.set_label]
        self.weights += [2, 5, 1, 0.3, 0.2]

    def opening(self):
        prices, *rest = super().opening()
        yield from [prices, self.set_plan("small"), self.set_plan("large"), *rest]

    def plan_name(self):
        return self.pick("small", "large") if self.chance(0.9) else "rare"

    def set_plan(self, name=None):
        rules = {field: self.rule(field) for field in self.random.sample(PLAN_RULES, self.pick(0, 1, 1, 2))}
        grant = Grant(quota=self.amount(), renewal=self.period(), rollover_quota=self.pick(0, 20, 1000))
        grant.models[:] = self.pick(*MODEL_PATTERNS) if self.chance(0.15) else []
        plan = {"name": name or self.plan_name(), "rules": rules, "grant": grant if self.chance(0.75) else None}
        return SetPlanRequest(plan=plan)

    def delete_plan(self):
        return DeletePlanRequest(name=self.plan_name())

    def subscribe(self):
        rules = {"plan": self.plan_name() if self.chance(0.85) else ""} if self.chance(0.7) else {}
        if not rules or self.chance(0.3):
            rules["paid_until_time"] = self.soon() if self.chance(0.8) else None
        return admin.UpdateAccountRequest(account=self.wallet(), rules=rules, update_mask={"paths": list(rules)})

    def raise_budget(self):
        raises = {self.pick(*"abc"): {"extra_quota": self.amount(), "expire_time": self.soon()}}
        return admin.UpdateAccountRequest(
            account=self.account(), rules={"raises": raises}, update_mask={"paths": ["raises"]}
        )

    def set_label(self):
        return admin.UpdateAccountRequest(account=self.account(), label=self.pick("", "Ann", "Öl GmbH"))

    def spec(self, name):
        spec = super().spec(name)
        if self.chance(0.4):
            spec.rules.plan = self.plan_name()
        return spec

    def budget(self):
        budget = super().budget()
        if budget.period.HasField("every") and self.chance(0.5):
            budget.period.from_first_use = True
            budget.period.ClearField("start_time")
        return budget

    def create_grant(self):
        request = super().create_grant()
        if request.grant.HasField("renewal"):
            request.grant.rollover_quota = self.pick(0, 20, 1000)
        return request

    def reserve(self):
        return self._in_session(super().reserve())

    def charge(self):
        return self._in_session(super().charge())

    def _in_session(self, request):
        if self.chance(0.5):
            request.session.id = self.pick("run", "run", "other")
            if self.chance(0.8):
                request.session.limit_quota = self.pick(100, 300, 300, abs(self.amount()))
        return request
