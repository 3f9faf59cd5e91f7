"""A seeded simulation of the ledger and its store, judged by an independent model. Run it with `make simulate`.

workload.py makes requests, node.py serves them on one of disks.py, model/ judges each answer, invariants.py judges
the whole history, and run.py joins them with a clock, an unreliable network and crashes.
"""
