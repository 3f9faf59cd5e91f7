"""The commands behind AdminService. They are rare, so they decide in Python and submit records to the ledger."""
