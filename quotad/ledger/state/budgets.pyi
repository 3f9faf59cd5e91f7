DORMANT: str

class Meter:
    name: bytes
    next: Meter | None
    spent: int
    held: int
    end_ms: int
