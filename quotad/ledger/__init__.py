"""Accounts, reservations and limits. No I/O and no clock: time is an argument."""
