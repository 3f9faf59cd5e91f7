"""Puts the store, the ledger and the listeners together, and runs them."""
