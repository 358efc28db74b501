"""Finding plugins, choosing one for a problem, and calling its hooks."""
