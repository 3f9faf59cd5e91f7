"""Reads other programs' files, and quotad's own: prices, accounts and logs."""
