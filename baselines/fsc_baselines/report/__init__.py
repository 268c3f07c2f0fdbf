"""Statistics, plots and renderings."""
