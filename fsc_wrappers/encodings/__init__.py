"""Information states as observations: a vector, a Dict, a number or an image."""

from fsc_wrappers.encodings.choice import encodings_for

__all__ = ["encodings_for"]
