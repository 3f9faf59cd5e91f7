"""Delivers the journal's alerts to webhooks. Billing never waits for it."""
