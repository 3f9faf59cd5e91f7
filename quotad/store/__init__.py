"""The journal and its snapshots."""
