"""Run folders, policy files, training, evaluation and sweeps."""
