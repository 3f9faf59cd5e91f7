class Timeline:
    last_ms: int
    skew_ms: int
    setbacks: int
    skipped: list[tuple[int, int]]
