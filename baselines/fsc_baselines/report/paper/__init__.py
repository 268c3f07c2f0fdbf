"""The experiments of the paper, and what they say of its claims."""
