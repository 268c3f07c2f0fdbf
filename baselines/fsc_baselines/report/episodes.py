"""One episode of a policy as a strip of frames or a GIF."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.patches import Circle, Rectangle
from PIL import Image

from fsc_baselines.policies.play import Step, play
from fsc_baselines.policies.policy import Policy
from fsc_baselines.report.figures import figure
from fsc_baselines.report.names import Names
from fsc_baselines.runs.factory import EnvFactory
from fsc_wrappers import BatchedMemory, JointMemory, Options
from fsc_wrappers.games import LBF

MAX_FRAMES = 500
_PER_ROW = 6
_MOST_IN_STRIP = 24
_AGENTS_TOLD = 4
_MODES = ("rgb_array", "ansi")


class Frame(NamedTuple):
    """The scene at one step, and what was then seen, done and earned."""

    title: str
    paint: Callable[[Axes], object]
    caption: str


def play_episode(policy: Policy, factory: EnvFactory, *, seed: int, greedy: bool) -> list[Frame]:
    """The frames of one episode, of at most MAX_FRAMES steps."""
    policy.seed(seed)
    frames, names, returns = list[Frame](), Names(factory.game), np.zeros(len(policy.memory.agents))
    with closing(_rendering_env(factory, policy.memory.options)) as env:
        policy.check(env.memory)
        env.reset([seed])
        paint = _painter(env)
        for step in islice(
            play(env, partial(policy.act_batch, greedy=greedy), restart=False), MAX_FRAMES
        ):
            frames.append(Frame(f"step {len(frames)}", paint, _caption(env.memory, step, names)))
            paint, returns = _painter(env), returns + step.transition.rewards[0]
            if has_ended := len(step.transition.ended):
                break
    shown = returns if len(set(returns)) > 1 and len(returns) <= _AGENTS_TOLD else [returns.mean()]
    caption = "return " + ", ".join(f"{x:.3g}" for x in shown)
    return [*frames, Frame("end" if has_ended else "cut short", paint, caption)]


def _caption(memory: JointMemory, step: Step, names: Names) -> str:
    """What the first few agents that acted saw, did and earned."""
    acted, lines = step.transition.acted, []
    for at in [x for x in range(len(memory.agents)) if acted is None or acted[0, x]][:_AGENTS_TOLD]:
        agent, number = memory.agents[at], memory.spaces.group_numbers[at]
        group = memory.spaces.groups[number]
        row = 0, group.agents.index(agent)
        seen = group.spaces.observation.write(
            tuple(x[row] for x in step.state.groups[number].observation)
        )
        action = group.spaces.action.write(tuple(x[row] for x in step.actions[number]))
        lines.append(
            f"{agent}: {names.observation(agent, seen)}{names.arrow}{names.action(agent, action)} "
            f"({step.transition.rewards[0, at]:+.3g})"
        )
    return "\n".join(lines)


def save_frames(rows: dict[str, list[Frame]], out: Path) -> None:
    """A GIF if `out` ends so; else strips, one for each episode, under its heading."""
    if out.suffix.lower() == ".gif":
        first, *rest = (_picture(frame) for frames in rows.values() for frame in frames)
        out.parent.mkdir(parents=True, exist_ok=True)
        first.save(out, save_all=True, append_images=rest, duration=600, loop=0)
        return
    strips = {
        heading: [
            frames[i] for i in np.unique(np.linspace(0, len(frames) - 1, _MOST_IN_STRIP, dtype=int))
        ]
        for heading, frames in rows.items()
    }
    columns = min(_PER_ROW, max(map(len, strips.values())))
    heights = [-(-len(frames) // columns) for frames in strips.values()]
    with figure(out, max(2.2 * columns, 6), 2.8 * sum(heights) + 0.3 * len(strips)) as drawing:
        parts = drawing.subfigures(len(strips), squeeze=False, height_ratios=heights)[:, 0]
        for part, height, (heading, frames) in zip(parts, heights, strips.items()):
            part.suptitle(heading, fontsize=10)
            for number, frame in enumerate(frames, start=1):
                _draw(part.add_subplot(height, columns, number), frame)


def _rendering_env(factory: EnvFactory, options: Options) -> BatchedMemory:
    if factory.game is not None:
        return factory.copies(1, options, render_mode="ansi")
    env = factory.copies(1, options)
    (offered,) = env.env.visit(lambda x: getattr(x, "metadata", {}).get("render_modes", ()), [0])
    mode = next((mode for mode in _MODES if mode in offered), None)
    if mode is None or env.env.render_mode is not None:
        return env
    try:
        rendering = factory.copies(1, options, render_mode=mode)
    except TypeError:  # a function that takes no render_mode
        return env
    env.close()
    return rendering


def _painter(env: BatchedMemory) -> Callable[[Axes], object]:
    if isinstance(env.env.game, LBF) and (states := env.env.global_state()) is not None:
        return partial(_paint_foraging, game=env.env.game, state=states[0])
    scene = env.env.render()[0] if env.env.render_mode in _MODES else ""
    if isinstance(scene, np.ndarray):
        small = Image.fromarray(scene.copy())
        small.thumbnail((400, 400))
        return lambda axes: axes.imshow(small)
    text = "\n".join(textwrap.fill(line, 26) for line in str(scene or "").splitlines())
    return lambda axes: axes.text(
        0.5, 0.5, text, ha="center", va="center", family="monospace", size=8
    )


def _paint_foraging(axes: Axes, game: LBF, state: np.ndarray) -> None:
    edges = np.arange(game.size + 1) - 0.5
    axes.hlines(edges, edges[0], edges[-1], color="0.85", linewidth=0.8)
    axes.vlines(edges, edges[0], edges[-1], color="0.85", linewidth=0.8)
    for thing, x, y, level in game.things(state):
        if thing < game.agents:
            colour, reach = f"C{(0, 1, 4, 5, 9)[thing % 5]}", game.sight + 0.5
            axes.add_patch(
                Rectangle(
                    (x - reach, y - reach), 2 * reach, 2 * reach, color=colour, alpha=0.1, lw=0
                )
            )
            axes.add_patch(Rectangle((x - 0.38, y - 0.38), 0.76, 0.76, color=colour, zorder=2))
        else:
            axes.add_patch(Circle((x, y), 0.36, color="C2", zorder=2))
        label = f"{thing}\nL{level}" if thing < game.agents else f"L{level}"
        axes.text(x, y, label, ha="center", va="center", color="white", size=32 / game.size)
    axes.set(xlim=edges[[0, -1]], ylim=edges[[-1, 0]], aspect="equal")


def _draw(axes: Axes, frame: Frame) -> None:
    frame.paint(axes)
    axes.set(title=frame.title, xticks=[], yticks=[])
    axes.set_xlabel(frame.caption, size=7)
    axes.spines[:].set(visible=True, color="0.7")


def _picture(frame: Frame) -> Image.Image:
    with figure(None, 3, 3.4) as drawing:
        drawing.set_layout_engine("none")  # so that the scene stays put from frame to frame
        _draw(drawing.add_axes((0.08, 0.19, 0.84, 0.72)), frame)
        canvas = FigureCanvasAgg(drawing)
        canvas.draw()
        return Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB")
