"""Exact values, natural gradients, search and bounds on finite games. Nothing here needs torch."""
