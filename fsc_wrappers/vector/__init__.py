"""Many copies of a wrapped environment."""
