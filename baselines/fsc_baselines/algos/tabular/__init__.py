"""NPG on a table of the information states visited."""
