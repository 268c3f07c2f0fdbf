"""Training keeps a batched simulator's observations, memories and actions on its device."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import fsc_baselines
import fsc_wrappers as fsc
from fsc_baselines.algos.neural import NeuralLearner
from fsc_baselines.algos.task import Task
from support.optional import optional

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class HostReads(TorchFunctionMode):
    """Notes the shape of each tensor that is read as a NumPy array."""

    def __init__(self):
        super().__init__()
        self.shapes = set()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function.__name__ in ("numpy", "__array__", "tolist"):
            self.shapes.add(tuple(arguments[0].shape))
        return function(*arguments, **keywords or {})


def learner(source, device, **settings):
    env = fsc.make_batched(
        source, 7, horizon=6, tensors_on=device, share="both", remember_rewards=True
    )
    return NeuralLearner(Task(env, 6, 0.99, None, 6), fsc_baselines.Training(**settings))


@pytest.mark.parametrize(
    ("library", "source", "settings"),
    [
        ("vmas", "vmas:dropout", {}),
        ("vmas", "vmas:dropout", {"algo": "ppo", "critic": "central"}),
        ("jaxmarl", "jaxmarl:MPE_simple_v3", {}),
    ],
)
def test_tensors_learn_as_arrays_do_and_no_observation_is_read_back(library, source, settings):
    optional(library)
    source = fsc.make_env(source) if library == "jaxmarl" else source
    arrays, tensors = learner(source, None, **settings), learner(source, "cpu", **settings)
    expected = arrays.iterate(0, 0.0).metrics
    with HostReads() as reads:
        found = tensors.iterate(0, 0.0).metrics
    assert found.pop("skipped") == expected.pop("skipped") == ""
    assert found == pytest.approx(expected, rel=0.02, abs=1e-4)
    (own,) = tensors._task.env.state.groups
    assert all(torch.is_tensor(x) for part in own for x in part)
    widths = {own.observation[0].shape[-1], tensors.actor_critics[0].actor.encoder.values}
    assert reads.shapes
    # Of the inputs, only their four moments are read.
    assert {shape[0] for shape in reads.shapes if shape[-1] in widths} <= {4, *widths}


@needs_gpu
@pytest.mark.parametrize("source", ["vmas:navigation", "matiger"])
@pytest.mark.parametrize("algo", ["trpo", "ppo"])
def test_a_gpu_trains_resumes_and_loads(tmp_path, source, algo):
    optional("vmas")
    settings = {"algo": algo, "device": "cuda", "horizon": 20, "out": tmp_path}
    first = fsc_baselines.train(
        source,
        total_timesteps=1,
        target_kl=1e-9,
        learning_rate=1e-9,
        **settings | {"out": tmp_path / "first"},
    )
    settings["out"] = tmp_path / "run"
    fsc_baselines.train(source, total_timesteps=150_000, **settings)
    result = fsc_baselines.train(resume=True, total_timesteps=200_000, **settings)
    assert result.mean_return > first.mean_return + 3 * np.hypot(first.return_se, result.return_se)
    on_cpu = fsc_baselines.evaluate(result.out, exact=False)
    assert on_cpu.mean_return == pytest.approx(result.mean_return, abs=6 * result.return_se)
