"""Both ends of the link between the authority and its sidecars. docs/sidecars.md describes it."""
