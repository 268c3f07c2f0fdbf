"""Adapters for JaxMARL, Jumanji and VMAS. A file named for a library imports that library."""
