class StoreError(Exception):
    """The store cannot be used. The message names the place and the cause."""


class Archived(StoreError):
    """Nothing is damaged: what was asked for has been moved out of the journal."""
