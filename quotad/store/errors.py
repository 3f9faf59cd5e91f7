class StoreError(Exception):
    """The store cannot be used. The message names the place and the cause."""


class Archived(StoreError):
    """Nothing is damaged: what was asked for has been moved out of the journal."""


class Unreachable(StoreError):
    """The database is away, or cannot take writes now. A write that fails so may still have happened."""


class Superseded(StoreError):
    """The journal has moved on without this writer."""
