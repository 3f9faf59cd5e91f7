class Timeline:
    last_ms: int
    skew_ms: int
    setbacks: int
    skipped: list[tuple[int, int]]
    def jumped_over(self, time_ms: int) -> bool: ...
