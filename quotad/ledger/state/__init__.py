"""What the ledger knows, and the ways to read it. Only `records` changes it."""
