"""The model's state, the sums over it, and what time does to it."""

from contextlib import contextmanager
from fnmatch import fnmatchcase

from tests.simulation.model import plans, prices, sessions
from tests.simulation.model.entities import Bunch, Pot, Span, Terms, allows
from tests.simulation.model.periods import NEVER, next_boundary_ms
from tests.simulation.model.prices import MAX, refuse_if
from tests.simulation.model.window import tokens_in

LONGEST_HOLD_MS = 7 * 24 * 3_600_000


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
        self.costs, self.losses = {}, set()
        self.plans, self.sessions, self.rolled = {}, {}, []
        self.id_bunches, self.hold_bunches, self.ids_forgotten_ms = [], [], 0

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

    def buy(self, channel, terms, usage, quota):
        """Notes what a charge cost, and alerts on the first loss of its kind."""
        if not channel:
            return
        book = terms and self.price_books[terms.version - 1]
        cost = terms and prices.purchase_cost(book, channel, terms.model, usage, terms.time_ms)
        self.costs.setdefault(channel, []).append(cost)
        sale = terms and (channel, terms.model, terms.group, terms.version)
        if cost and prices.whole(cost) > quota and sale not in self.losses:
            self.losses.add(sale)
            self.alerts.append(("SOLD_BELOW_COST", "", ""))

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

    def is_used(self, level, budget):
        return budget.spans[-1].spent or self.held_of_budget(level, budget, budget.spans[-1])

    def free_plain(self, wallet, own=None):
        on_grants = sum(min(pot.remaining, self.held_of_pot(pot, own)) for pot in wallet.pots)
        return sum(wallet.plain) + on_grants - sum(hold.quota for hold in self.holds_on(wallet, own))

    def free_pots(self, wallet, model, group, own=None):
        """What each grant can give, in spending order. None stands for any model or group."""
        return {
            pot: max(0, pot.remaining - self.held_of_pot(pot, own))
            for pot in in_spending_order(wallet.pots)
            if (model is None or allows(pot.terms.models, model)) and (group is None or allows(pot.terms.groups, group))
        }

    def shares_for(self, wallet, quota, model, group, own=None):
        return fill(self.free_pots(wallet, model, group, own), quota)

    def pay(self, wallet, quota, model, group, hold):
        """Grants pay first with what is free or lapsed, then with what other holds wanted. Returns their shares."""
        number = list(self.holds.values()).index(hold) if hold else -1
        free = self.free_pots(wallet, model, group)
        valid = [
            pot
            for pot in free
            if pot.kept and pot.earlier_holds <= number and hold.terms.time_ms < pot.end_ms <= self.now_ms
        ]
        if not wallet.can_gain(min(quota, sum(pot.lapsed for pot in wallet.pots))):
            valid = []
        first = fill({pot: left + pot.lapsed * (pot in valid) for pot, left in free.items()}, quota)
        claimed = {pot: pot.remaining - left for pot, left in free.items() if pot in valid or not pot.ended}
        second = fill(claimed, quota - sum(first.values()))
        for pot in valid:
            restored = max(0, first[pot] - free[pot])
            pot.moves.append(restored)
            pot.lapsed -= restored
        shares = {pot: share + second.get(pot, 0) for pot, share in first.items()}
        wallet.pay_out(quota, shares)
        return shares

    def rooms(self, account, model, group, own=None, session=None):
        """What the wallet and each budget leave, as (the reason that it would refuse with, the amount)."""
        wallet = account.wallet
        free = self.free_plain(wallet, own) + sum(self.free_pots(wallet, model, group, own).values())
        rooms = [("INSUFFICIENT_QUOTA", MAX if wallet.rules.unlimited else free + wallet.rules.credit_line_quota)]
        if session is not None and session.id:
            rooms.append(("BUDGET_EXCEEDED", sessions.room(self, account, session, own)))
        for level in account.path:
            for budget in level.budgets.values():
                if allows(budget.terms.models, model or "") and not budget.dormant:
                    span = budget.span_of(own)
                    left = budget.terms.limit_quota - span.spent - self.held_of_budget(level, budget, span, own)
                    rooms.append(("soft" if budget.terms.soft else "BUDGET_EXCEEDED", left))
        return rooms

    def available(self, account, model, group, session=None):
        rooms = self.rooms(account, model, group, None, session)
        return clamped(min(left for reason, left in rooms if reason != "soft"))

    def available_on_settling(self, *purpose):
        """The answer is made before what the hold has freed rolls over."""
        for heir, rolled in self.rolled:
            heir.moves.append(-rolled)
        available = self.available(*purpose)
        for heir, _ in self.rolled:
            heir.moves.pop()
        return available

    def faults(self, account, model, group, quota, tokens, own=None, session=None):
        """Every reason not to hold `quota`, and to count `tokens` more."""
        faults = {reason for reason, left in self.rooms(account, model, group, own, session) if quota > max(left, 0)}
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
        before, self.rolled = wallet.balance, []
        yield
        for pot in wallet.pots:
            if pot.ended:
                freed = max(0, pot.remaining - self.held_of_pot(pot))
                pot.moves.append(-freed)
                for heir in wallet.pots:
                    if heir.follows is pot and not heir.ended:
                        rolled = max(0, min(freed, heir.terms.rollover_quota - heir.rolled_in))
                        heir.moves.append(rolled)
                        self.rolled.append((heir, rolled))
                        heir.rolled_in, freed = heir.rolled_in + rolled, freed - rolled
                pot.lapsed += freed * pot.kept
        wallet.pots = [pot for pot in wallet.pots if pot.remaining or pot.kept or not pot.ended]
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
        sessions.use(self, hold.account, hold.request.session, expired=1)
        if not hold.extended:
            hold.deadline_ms = NEVER
            self.bunch(self.hold_bunches, self.limits.late_commit_ms // 24, hold)

    def bunch(self, bunches, span_ms, member):
        if not bunches or self.now_ms >= bunches[-1].opened_ms + span_ms:
            bunches.append(Bunch(self.now_ms, self.now_ms))
        bunches[-1].members.append(member)
        bunches[-1].last_ms = max(bunches[-1].last_ms, self.now_ms)

    def in_memory(self):
        return [hold for hold in self.unsettled if hold.deadline_ms != NEVER]

    def pay_debt_from_grants(self, wallet):
        debt = max(0, -sum(wallet.plain))
        free = {pot: left for pot, left in self.free_pots(wallet, "", "").items() if not pot.ended}
        wallet.pay_out(0, fill(free, debt))

    def end(self, wallet, pot, cancelled=False):
        self.pay_debt_from_grants(wallet)
        for other in wallet.pots:
            too_old = other.end_ms < self.now_ms - LONGEST_HOLD_MS - self.limits.late_commit_ms
            if other.terms == pot.terms if cancelled else too_old:
                other.kept, other.lapsed = False, 0
        with self.falling(wallet):
            pot.ended, pot.kept = True, not cancelled

    def issue(self, wallet, terms, follows=None, quota=None):
        self.pay_debt_from_grants(wallet)
        pot = Pot(terms, min(expiry_ms(terms), next_boundary_ms(terms.renewal, self.now_ms)), [])
        pot.earlier_holds, pot.follows = len(self.holds), follows
        wallet.pots.append(pot)
        wallet.pay_into(pot, terms.quota if quota is None else quota)
        return pot

    def start_windows(self):
        for account in self.accounts.values():
            for budget in account.budgets.values():
                period, span = budget.terms.period, budget.spans[-1]
                if period.from_first_use and span.end_ms == NEVER and self.is_used(account, budget):
                    span.end_ms = self.now_ms + period.every.ToMilliseconds()

    # Time

    def advance(self, now_ms):
        self.now_ms = now_ms
        for hold in sorted([h for h in self.unsettled if h.deadline_ms <= now_ms], key=lambda h: h.deadline_ms):
            if hold.state == "open":
                self.expire(hold)
                self.alerts.append(("HOLD_EXPIRED", hold.account.name, ""))
            else:
                hold.state = "forgotten"
                self.unsettled.remove(hold)
        self._forget_bunches()
        sessions.forget_idle(self)
        for account in self.accounts.values():
            if account.member.due_ms <= now_ms:
                plans.put_in_effect(self, account)
            for budget in account.budgets.values():
                if budget.spans[-1].end_ms <= now_ms:
                    budget.spans.append(Span(next_boundary_ms(budget.terms.period, now_ms)))
            for pot in [pot for pot in account.pots if not pot.ended and pot.end_ms <= now_ms]:
                if expiry_ms(pot.terms) > now_ms and account.can_gain(pot.terms.quota):
                    self.issue(account, pot.terms, pot)
                self.end(account, pot)

    def _id_life_ms(self):
        return self.limits.charge_id_ms + max(1000, self.limits.charge_id_ms // 64)

    def _forget_bunches(self):
        while self.id_bunches and self.id_bunches[0].last_ms + self._id_life_ms() <= self.now_ms:
            self.ids_forgotten_ms = max(self.ids_forgotten_ms, self.id_bunches[0].last_ms)
            for key in self.id_bunches.pop(0).members:
                del self.charge_ids[key]
        while self.hold_bunches and self.hold_bunches[0].last_ms + self.limits.late_commit_ms <= self.now_ms:
            for hold in self.hold_bunches.pop(0).members:
                if hold.state == "expired":
                    hold.state = "forgotten"
                    self.unsettled.remove(hold)

    def deadlines_ms(self):
        """The instants at which something is due to change."""
        found = [hold.deadline_ms for hold in self.unsettled]
        found += [bunch.last_ms + self._id_life_ms() for bunch in self.id_bunches]
        found += [bunch.last_ms + self.limits.late_commit_ms for bunch in self.hold_bunches]
        for account in self.accounts.values():
            found += [expiry_ms(account.rules), account.member.due_ms, *(pot.end_ms for pot in account.pots)]
            found += [budget.spans[-1].end_ms for budget in account.budgets.values()]
            found += [max(second.times_ms) + 60_000 for second in account.window.seconds] if account.window else []
        return sorted(instant for instant in found if self.now_ms < instant < NEVER)


def in_spending_order(pots):
    return sorted(pots, key=lambda pot: (not pot.ended, -pot.terms.priority, pot.end_ms))
