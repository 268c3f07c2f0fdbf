"""Upper bounds, Nash gaps and the terms of Theorem 1."""
