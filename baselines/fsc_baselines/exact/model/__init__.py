"""A finite game with a memory, as a Markov chain whose values are exact."""
