"""Decides QuotaService's operations, and what the passing of time does. Each emits records or refuses."""
