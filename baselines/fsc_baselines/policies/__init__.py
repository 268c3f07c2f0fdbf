"""Memoryless policies over information states. Only `neural` and what it uses need torch."""
