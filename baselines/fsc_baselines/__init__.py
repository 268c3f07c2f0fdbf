"""Natural policy gradient baselines, sampled and exact, over the memories of `fsc_wrappers`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fsc_wrappers.extras import require

if TYPE_CHECKING:
    from fsc_baselines.algos.settings import Training as Training
    from fsc_baselines.policies.controller import Controller as Controller
    from fsc_baselines.policies.policy import Policy as Policy
    from fsc_baselines.report.cross_play import cross_play as cross_play
    from fsc_baselines.report.paper.reproducing import reproduce as reproduce
    from fsc_baselines.report.plotting import plot as plot
    from fsc_baselines.report.showing import show as show
    from fsc_baselines.runs.bounding import theorem as theorem
    from fsc_baselines.runs.bounding import upper_bound as upper_bound
    from fsc_baselines.runs.evaluation import evaluate as evaluate
    from fsc_baselines.runs.policy_file import load as load
    from fsc_baselines.runs.solving import solve as solve
    from fsc_baselines.runs.sweeping import sweep as sweep
    from fsc_baselines.runs.training import train as train

# Imported on use, so that `fsc --help` and table policies never wait for torch.
_HOMES = {
    "Controller": "policies.controller",
    "Policy": "policies.policy",
    "Training": "algos.settings",
    "cross_play": "report.cross_play",
    "evaluate": "runs.evaluation",
    "load": "runs.policy_file",
    "plot": "report.plotting",
    "reproduce": "report.paper.reproducing",
    "show": "report.showing",
    "solve": "runs.solving",
    "sweep": "runs.sweeping",
    "theorem": "runs.bounding",
    "train": "runs.training",
    "upper_bound": "runs.bounding",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(require(f"{__name__}.{_HOMES[name]}", extra="baselines"), name)
