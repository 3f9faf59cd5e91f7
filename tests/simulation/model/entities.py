"""What the model remembers. Money is kept as lists of moves, never as totals."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tests.simulation.model.prices import MAX

entity = dataclass(eq=False, repr=False)


def allows(patterns, name):
    return not patterns or any(name and fnmatchcase(name, pattern) for pattern in patterns)


def capped_sum(moves, cap):
    """Counts that only feed a limit stop at a cap, where money would be refused for overflow."""
    total = 0
    for move in moves:
        total = min(max(total + move, 0), cap)
    return total


@entity
class Pot:
    """A grant, or one period of a subscription."""

    terms: object
    end_ms: int
    moves: list
    ended: bool = False
    earlier_holds: int = 0  # How many reservations were made before it.
    kept: bool = False  # It ran out of time, and was not cancelled.
    lapsed: int = 0
    by_plan: bool = False
    follows: object = None
    rolled_in: int = 0

    @property
    def remaining(self):
        return sum(self.moves)


@entity
class Span:
    """One period of one budget."""

    end_ms: int
    moves: list = field(default_factory=list)

    @property
    def spent(self):
        return capped_sum(self.moves, MAX)


@entity
class Budget:
    terms: object
    spans: list
    # The period that each hold was taken in. One that is older than the budget belongs to the first.
    taken_in: dict = field(default_factory=dict)
    dormant: bool = False  # An earlier plan had it, so it only counts.

    def span_of(self, hold):
        return self.taken_in.get(hold, self.spans[0]) if hold else self.spans[-1]


@entity
class Member:
    """What an account has had from plans."""

    derived: bool = False
    plan: str = ""
    paused: bool = True
    anchor_ms: int = 0
    end_ms: int = 0
    due_ms: int = MAX
    given: dict = field(default_factory=dict)


@entity
class Session:
    limit: int
    charges: list = field(default_factory=list)
    expired: int = 0
    used_ms: int = 0


@entity
class Account:
    name: str
    above: list
    has_wallet: bool
    plain: list
    own: object = None
    rules: object = None  # Those in effect.
    label: str = ""
    member: Member = field(default_factory=Member)
    window: object = None
    pots: list = field(default_factory=list)
    budgets: dict = field(default_factory=dict)
    adjustments: dict = field(default_factory=dict)
    waived: list = field(default_factory=list)

    @property
    def path(self):
        return [self, *self.above]

    @property
    def wallet(self):
        return self if self.has_wallet else self.above[0].wallet

    @property
    def balance(self):
        return sum(self.plain) + sum(pot.remaining for pot in self.pots)

    @property
    def group(self):
        return self.rules.group or (self.above[0].group if self.above else "default")

    @property
    def in_shadow(self):
        return any(level.rules.shadow for level in self.path)

    def can_gain(self, quota):
        return max(sum(self.plain), 0) + sum(pot.remaining for pot in self.pots) + quota <= MAX

    def can_lose(self, quota):
        return sum(self.plain) - quota >= -MAX - 1

    def pay_into(self, pot, quota):
        """Debt is paid off first."""
        repaid = min(quota, max(0, -sum(self.plain)))
        self.plain.append(repaid)
        pot.moves.append(quota - repaid)

    def pay_out(self, quota, shares):
        self.plain.append(sum(shares.values()) - quota)
        for pot, share in shares.items():
            pot.moves.append(-share)


@dataclass(frozen=True)
class Terms:
    version: int
    model: str
    group: str
    ratio: str
    time_ms: int  # When the hold was taken, or the Charge was made.


@entity
class Hold:
    id: str
    account: Account
    request: object
    terms: Terms
    estimate: object
    quota: int
    shares: dict
    deadline_ms: int
    state: str = "open"  # Or expired, forgotten or settled.
    former_terms: list = field(default_factory=list)
    extended: bool = False
    channel: str = ""
    answer: dict = None
    settled_by: object = None
    settled_answer: dict = None


@entity
class Receipt:
    account: Account
    quota: int
    shares: dict
    spans: list
    terms: Terms = None
    usage: object = None
    refunds: list = field(default_factory=list)
    corrections: dict = field(default_factory=dict)  # The refunds that repricing made, by price version.

    def note_refund(self, quota):
        self.refunds.append(quota)
        for span in self.spans:
            span.moves.append(-quota)


@entity
class ChargeId:
    request: object
    answer: dict


@entity
class Bunch:
    """Charge ids, or expired holds, that are forgotten together."""

    opened_ms: int
    last_ms: int
    members: list = field(default_factory=list)
