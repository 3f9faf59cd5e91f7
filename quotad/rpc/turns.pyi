from collections.abc import Callable

class Turns:
    def __init__(
        self,
        call_soon: Callable[[Callable[[], None]], object],
        fail: Callable[[BaseException], None],
        check_open: Callable[[], None] | None = None,
    ) -> None: ...
    def stop(self) -> None: ...
