"""Reads the usage objects that providers return into the disjoint counts of a Usage."""
