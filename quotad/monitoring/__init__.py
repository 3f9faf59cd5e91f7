"""The HTTP port's routes: health, readiness, metrics, and the ways in to the API and the console."""
