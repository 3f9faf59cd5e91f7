"""The HTTP port, in the daemon's own process: health, readiness, metrics, and the way in to the console."""
