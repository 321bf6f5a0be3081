"""Models behind an API, reached through DSPy's own clients."""
