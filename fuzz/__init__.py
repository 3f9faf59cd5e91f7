"""Coverage-guided fuzzers of the parsers that quotad has of its own. CONTRIBUTING.md describes them."""
