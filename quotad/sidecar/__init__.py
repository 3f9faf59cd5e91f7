"""Both ends of the link between the authority and its sidecars. docs/operate/sidecars.md describes it."""
