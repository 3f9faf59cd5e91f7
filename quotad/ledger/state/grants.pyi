class Pot:
    sequence: int
    remaining: int
    held: int
    end_ms: int
    ended: bool
    by_plan: bool
    encoded: bytes

class Grants:
    pots: dict[int, Pot]
    spendable: list[Pot]
    shelved: set[int] | None
    remaining: int
    held: int
    held_within: int
    def shares_for_debit(self, quota: int) -> list[tuple[int, int]]: ...

def spending_order(pot: Pot) -> tuple[bool, int, int, int]: ...
