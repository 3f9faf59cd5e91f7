"""Speed measurements. docs/reference/speed.md says how to run them."""
