"""Price books and the fixed-point kernel. Knows nothing of accounts."""
