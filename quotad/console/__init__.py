"""The web console. Its pages, in static/, call the public API. Only work on whole price books is done here."""
