"""Applies records to the state, and writes and reads the state as a snapshot."""
