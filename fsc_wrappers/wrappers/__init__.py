"""One thin wrapper for each environment API, all on the same `Team`."""
