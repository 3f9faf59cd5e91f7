"""Lends money to sidecars, and books what they report."""
