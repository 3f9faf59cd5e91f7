"""The journal in PostgreSQL, which several authorities share. It needs the extra `postgres`."""
