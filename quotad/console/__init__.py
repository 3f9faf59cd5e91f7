"""The web console. It runs in the history child, and words every amount itself: the browser does no sums."""
