"""A seeded simulation of an authority and its sidecars. It drives the real ends of the link, in virtual time."""
