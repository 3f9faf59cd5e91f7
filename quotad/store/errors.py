class StoreError(Exception):
    """The store cannot be used. The message names the place and the cause."""
