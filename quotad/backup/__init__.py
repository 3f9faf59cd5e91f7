"""Housekeeping, backups, archives and the move to PostgreSQL. Each copy is audited before it is trusted."""
