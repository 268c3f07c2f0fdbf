"""Learns the memory itself, as a finite automaton."""
