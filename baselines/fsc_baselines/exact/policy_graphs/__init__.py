"""Deterministic controllers as policy graphs, improved by point-based backups."""
