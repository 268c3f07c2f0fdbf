"""Learners that work from samples."""
