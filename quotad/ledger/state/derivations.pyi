from quotad.ledger.state.accounts import Account

PLAN_KEY_PREFIX: str

class PlanUse:
    version: int
    accounts: int

class Derivations:
    plans: dict[str, PlanUse]
    def own_rules(self, account: Account) -> bytes: ...
    def membership(self, account: Account) -> bytes: ...
