"""The parts of refresh_default_prices.py."""
