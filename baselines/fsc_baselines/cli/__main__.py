"""`python -m fsc_baselines.cli` is `fsc`."""

from fsc_baselines.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
