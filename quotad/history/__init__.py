"""Receipts and reports in DuckDB, derived from the journal by a child process. The daemon imports only `link`."""
