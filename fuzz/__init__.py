"""Coverage-guided fuzzers of the parsers that quotad has of its own. docs/fuzzing.md describes them."""
