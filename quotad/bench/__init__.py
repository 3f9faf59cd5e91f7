"""The load generator behind `quotad bench`."""
