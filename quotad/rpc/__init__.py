"""Listeners, authentication and the table of handlers."""
