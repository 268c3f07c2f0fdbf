"""Algorithms that learn from sampled experience."""
