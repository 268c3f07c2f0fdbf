"""Train MATiger with and without memory, and draw both learning curves."""

import sys
from pathlib import Path

import fsc_baselines

picture = Path(sys.argv[1] if len(sys.argv) > 1 else "matiger.png")
results = [fsc_baselines.train("matiger", window=n, total_timesteps=3_000_000) for n in (0, 2)]
for name, result in zip(("reactive", "window 2"), results):
    print(
        f"{name}: return {result.mean_return:6.2f} +/- {result.return_se:.2f} after "
        f"{result.cpu_seconds:.1f} CPU seconds ({result.information})"
    )
fsc_baselines.plot([result.out for result in results], picture)
print(f"curves saved in {picture.resolve()}")
