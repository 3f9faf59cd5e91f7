"""The model's state, the sums over it, and what time does to it."""

from contextlib import contextmanager
from fnmatch import fnmatchcase

from tests.simulation.model import prices
from tests.simulation.model.entities import Pot, Span, Terms, allows
from tests.simulation.model.periods import NEVER, next_boundary_ms
from tests.simulation.model.prices import MAX, refuse_if
from tests.simulation.model.window import tokens_in

FORGETTING_SLACK_MS = 1000


def clamped(quota):
    return min(max(quota, -MAX - 1), MAX)


def fill(capacities, quota):
    """Takes from each in turn."""
    taken = {}
    for source, capacity in capacities.items():
        taken[source] = min(capacity, quota - sum(taken.values()))
    return taken


def expiry_ms(message):
    return message.expire_time.ToMilliseconds() if message.HasField("expire_time") else NEVER


class Books:
    def __init__(self):
        self.now_ms, self.limits, self.template = 0, None, None
        self.accounts, self.holds, self.receipts, self.charge_ids = {}, {}, {}, {}
        self.unsettled, self.remembered, self.price_books, self.alerts = [], [], [], []

    def start(self, limits):
        self.limits = limits
        self.remembered = self.remembered[-limits.remembered_settlements :]

    def account(self, name):
        refuse_if(UNKNOWN_ACCOUNT=name not in self.accounts)
        return self.accounts[name]

    # Prices

    def terms_for(self, account, model, group, time_ms, version=0):
        version = version or len(self.price_books)
        book, group = self.price_books[version - 1], group or (account.group if account else "default")
        refuse_if(UNKNOWN_MODEL=model not in book["models"], UNKNOWN_GROUP=group not in book["groups"])
        for level in account.path if account else ():
            if matching := [pattern for pattern in level.rules.ratios if fnmatchcase(model, pattern)]:
                best = max(matching, key=lambda pattern: (pattern == model, len(pattern)))
                return Terms(version, model, group, level.rules.ratios[best], time_ms)
        special = book["group_for_group"].get(account.wallet.group, {}) if account else {}
        return Terms(version, model, group, special.get(group, book["groups"][group]), time_ms)

    def cost(self, terms, usage):
        return prices.cost(self.price_books[terms.version - 1], terms.model, terms.ratio, usage, terms.time_ms)

    def hold_for(self, terms, usage):
        least = prices.least_hold(self.price_books[terms.version - 1], terms.model, terms.ratio)
        return max(self.cost(terms, usage), least)

    # Sums. `own` is the hold being extended or committed: what it holds is free to it.

    def open_holds(self, own=None):
        return [hold for hold in self.unsettled if hold.state == "open" and hold is not own]

    def holds_under(self, account):
        return [hold for hold in self.open_holds() if account in hold.account.path]

    def holds_on(self, wallet, own=None):
        return [hold for hold in self.open_holds(own) if hold.account.wallet is wallet]

    def held(self, wallet):
        return sum(hold.quota for hold in self.holds_on(wallet))

    def held_of_pot(self, pot, own=None):
        return sum(hold.shares.get(pot, 0) for hold in self.open_holds(own))

    def held_of_budget(self, level, budget, span, own=None):
        return sum(
            hold.quota
            for hold in self.holds_under(level)
            if hold is not own and budget.span_of(hold) is span and allows(budget.terms.models, hold.terms.model)
        )

    def free_plain(self, wallet, own=None):
        return sum(wallet.plain) - sum(hold.quota - sum(hold.shares.values()) for hold in self.holds_on(wallet, own))

    def free_pots(self, wallet, model, group, own=None):
        """What each grant can give, in spending order. None stands for any model or group."""
        return {
            pot: pot.remaining - self.held_of_pot(pot, own)
            for pot in in_spending_order(wallet.pots)
            if (model is None or allows(pot.terms.models, model)) and (group is None or allows(pot.terms.groups, group))
        }

    def shares_for(self, wallet, quota, model, group, own=None):
        return fill(self.free_pots(wallet, model, group, own), quota)

    def rooms(self, account, model, group, own=None):
        """What the wallet and each budget leave, as (the reason that it would refuse with, the amount)."""
        wallet = account.wallet
        free = self.free_plain(wallet, own) + sum(self.free_pots(wallet, model, group, own).values())
        rooms = [("INSUFFICIENT_QUOTA", MAX if wallet.rules.unlimited else free + wallet.rules.credit_line_quota)]
        for level in account.path:
            for budget in level.budgets.values():
                if allows(budget.terms.models, model or ""):
                    span = budget.span_of(own)
                    left = budget.terms.limit_quota - span.spent - self.held_of_budget(level, budget, span, own)
                    rooms.append(("soft" if budget.terms.soft else "BUDGET_EXCEEDED", left))
        return rooms

    def available(self, account, model, group):
        return clamped(min(left for reason, left in self.rooms(account, model, group) if reason != "soft"))

    def faults(self, account, model, group, quota, tokens, own=None):
        """Every reason not to hold `quota`, and to count `tokens` more."""
        faults = {reason for reason, left in self.rooms(account, model, group, own) if quota > max(left, 0)}
        for level in account.path:
            rules = level.rules
            found = {
                "ACCOUNT_CLOSED": rules.closed,
                "ACCOUNT_DISABLED": rules.disabled,
                "ACCOUNT_EXPIRED": expiry_ms(rules) <= self.now_ms,
                "MODEL_NOT_ALLOWED": model and not allows(rules.allowed_models, model),
                "GROUP_NOT_ALLOWED": group and not allows(rules.allowed_groups, group),
                "RATE_LIMITED": self._is_rate_limited(level, tokens, own),
            }
            faults.update(reason for reason in found if found[reason])
        return faults

    def _is_rate_limited(self, level, tokens, own):
        rules, window = level.rules, level.window
        counts_tokens = rules.tokens_per_minute and (not own or tokens > 0)
        if counts_tokens and window.tokens(self.now_ms) + tokens > rules.tokens_per_minute:
            return True
        return not own and (
            (rules.requests_per_minute and window.requests(self.now_ms) >= rules.requests_per_minute)
            or (rules.max_open_reservations and len(self.holds_under(level)) >= rules.max_open_reservations)
        )

    # Changes that several commands share

    def find_unsettled(self, reservation_id):
        refuse_if(UNKNOWN_RESERVATION=reservation_id not in self.holds)
        hold = self.holds[reservation_id]
        refuse_if(RESERVATION_TOO_OLD=hold.state == "forgotten")
        if hold.state == "settled":
            holds = list(self.holds.values())
            past_window = any(newer.state == "forgotten" for newer in holds[holds.index(hold) :])
            refuse_if(ALREADY_SETTLED=True, RESERVATION_TOO_OLD=past_window and hold not in self.remembered)
        return hold

    def count_tokens(self, hold, tokens):
        for level in hold.account.path:
            if level.window:
                level.window.correct(self.now_ms, hold, tokens - tokens_in(hold.estimate))

    @contextmanager
    def falling(self, wallet):
        """Around whatever frees or spends money: ended grants lose what is not held, and crossed lines raise alerts."""
        before = wallet.balance
        yield
        for pot in wallet.pots:
            if pot.ended:
                pot.moves.append(self.held_of_pot(pot) - pot.remaining)
        wallet.pots = [pot for pot in wallet.pots if pot.remaining or not pot.ended]
        after, mark = wallet.balance, wallet.rules.low_balance_quota
        if mark and after <= mark < before:
            self.alerts.append(("LOW_BALANCE", wallet.name, ""))
        if after < 0 <= before and not wallet.rules.unlimited:
            self.alerts.append(("DEBT", wallet.name, ""))

    def take(self, wallet, quota):
        beyond_plain = max(0, quota - max(0, self.free_plain(wallet)))
        with self.falling(wallet):
            wallet.pay_out(quota, self.shares_for(wallet, beyond_plain, None, None))

    def give_back(self, receipt, quota):
        """Undoes a charge from its end: plain credit, then the grants from last to first. Returns what expires."""
        wallet, refunded = receipt.account.wallet, sum(receipt.refunds)
        payers = {None: receipt.quota - sum(receipt.shares.values())} | dict(reversed(receipt.shares.items()))
        earlier, now = fill(payers, refunded), fill(payers, refunded + quota)
        wallet.plain.append(now[None] - earlier[None])
        for pot in receipt.shares:
            if not pot.ended:
                wallet.pay_into(pot, now[pot] - earlier[pot])
        receipt.note_refund(quota)
        return sum(now[pot] - earlier[pot] for pot in receipt.shares if pot.ended)

    def expire(self, hold):
        with self.falling(hold.account.wallet):
            hold.state, hold.deadline_ms = "expired", self.now_ms + self.limits.late_commit_ms

    def pay_debt_from_grants(self, wallet):
        debt = max(0, -sum(wallet.plain))
        free = {pot: left for pot, left in self.free_pots(wallet, "", "").items() if not pot.ended}
        wallet.pay_out(0, fill(free, debt))

    def end(self, wallet, pot):
        self.pay_debt_from_grants(wallet)
        with self.falling(wallet):
            pot.ended = True

    def issue(self, wallet, terms):
        self.pay_debt_from_grants(wallet)
        pot = Pot(terms, min(expiry_ms(terms), next_boundary_ms(terms.renewal, self.now_ms)), [])
        wallet.pots.append(pot)
        wallet.pay_into(pot, terms.quota)

    # Time

    def advance(self, now_ms):
        self.now_ms = now_ms
        for hold in [hold for hold in self.unsettled if hold.deadline_ms <= now_ms]:
            if hold.state == "open":
                self.expire(hold)
                self.alerts.append(("HOLD_EXPIRED", hold.account.name, ""))
            else:
                hold.state = "forgotten"
                self.unsettled.remove(hold)
        self._forget_charge_ids()
        for account in self.accounts.values():
            for budget in account.budgets.values():
                if budget.spans[-1].end_ms <= now_ms:
                    budget.spans.append(Span(next_boundary_ms(budget.terms.period, now_ms)))
            for pot in [pot for pot in account.pots if not pot.ended and pot.end_ms <= now_ms]:
                if expiry_ms(pot.terms) > now_ms and account.can_gain(pot.terms.quota):
                    self.issue(account, pot.terms)
                self.end(account, pot)

    def _forget_charge_ids(self):
        """In the order of their use, and in bunches."""
        slack_ms = FORGETTING_SLACK_MS
        for key, charge in list(self.charge_ids.items()):
            if self.now_ms < charge.time_ms + self.limits.charge_id_ms + slack_ms:
                return
            del self.charge_ids[key]
            slack_ms = 0

    def deadlines_ms(self):
        """The instants at which something is due to change."""
        found = [hold.deadline_ms for hold in self.unsettled]
        found += [charge.time_ms + self.limits.charge_id_ms for charge in self.charge_ids.values()]
        for account in self.accounts.values():
            found += [expiry_ms(account.rules), *(pot.end_ms for pot in account.pots)]
            found += [budget.spans[-1].end_ms for budget in account.budgets.values()]
            found += [max(second.times_ms) + 60_000 for second in account.window.seconds] if account.window else []
        return sorted(instant for instant in found if self.now_ms < instant < NEVER)


def in_spending_order(pots):
    return sorted(pots, key=lambda pot: (not pot.ended, -pot.terms.priority, pot.end_ms))
