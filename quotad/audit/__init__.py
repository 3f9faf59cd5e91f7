"""Proves from the journal that the books balance."""
