"""Re-prices new-api's log against a price book, and says why each charge that differs does."""
