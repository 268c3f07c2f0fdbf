"""The search for a good controller, over memories and restarts."""
