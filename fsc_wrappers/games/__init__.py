"""Games that step many copies as arrays, and their PettingZoo form."""
