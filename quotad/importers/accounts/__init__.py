"""Files of accounts: quotad's own CSV and JSON, and new-api's and LiteLLM's tables. It runs in the CLI's process."""


class BulkError(ValueError):
    """A file that cannot be used. The message names the place."""
