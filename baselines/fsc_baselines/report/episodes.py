"""One episode of a policy as a strip of frames or a GIF."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.patches import Circle, Rectangle
from PIL import Image

import fsc_wrappers as fsc
from fsc_baselines.policies.policy import Policy
from fsc_baselines.report.figures import figure
from fsc_baselines.report.names import Names
from fsc_baselines.runs.environment import EnvFactory
from fsc_wrappers.games.lbf import LBF
from fsc_wrappers.wrappers.adapters import as_parallel

MAX_FRAMES = 500
_PER_ROW = 6
_MOST_IN_STRIP = 24
_AGENTS_TOLD = 4


class Frame(NamedTuple):
    """The scene at one step, and what was then seen, done and earned."""

    title: str
    paint: Callable[[Axes], object]
    caption: str


def play_episode(policy: Policy, factory: EnvFactory, *, seed: int, greedy: bool) -> list[Frame]:
    """The frames of one episode, of at most MAX_FRAMES steps."""
    env, names = policy.wrap(_rendering_env(factory)), Names(factory.game)
    policy.seed(seed)
    observations, infos = env.reset(seed=seed)
    frames: list[Frame] = []
    total = 0.0
    while env.agents and len(frames) < MAX_FRAMES:
        paint = _painter(env, factory)
        seen = {agent: observations[agent] for agent in env.agents}
        actions = policy.act(seen, greedy=greedy, infos=infos)
        observations, rewards, _, _, infos = env.step(actions)
        total += sum(rewards.values()) / len(env.possible_agents)
        lines = [
            f"{agent}: {names.observation(agent, env.describe(agent, seen[agent])['observation'])}"
            f"{names.arrow}{names.action(agent, action)} ({rewards.get(agent, 0):+.3g})"
            for agent, action in list(actions.items())[:_AGENTS_TOLD]
        ]
        frames.append(Frame(f"step {len(frames)}", paint, "\n".join(lines)))
    frames.append(
        Frame("cut short" if env.agents else "end", _painter(env, factory), f"return {total:.3g}")
    )
    env.close()
    return frames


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


def _rendering_env(factory: EnvFactory) -> Any:
    if factory.game is not None:
        return fsc.make_game(factory.game, render_mode="ansi")
    build = partial(fsc.make_env, factory.source, **factory.environment.settings)
    env = as_parallel(build())
    offered = env.metadata.get("render_modes", ())
    mode = next((mode for mode in ("rgb_array", "ansi") if mode in offered), None)
    takes_mode = (
        not callable(factory.source)
        or "render_mode" in inspect.signature(factory.source).parameters
    )
    if mode is None or env.render_mode is not None or not takes_mode:
        return env
    env.close()
    return as_parallel(build(render_mode=mode))


def _painter(env: Any, factory: EnvFactory) -> Callable[[Axes], object]:
    if isinstance(factory.game, LBF):
        return partial(_paint_foraging, game=factory.game, state=env.state())
    scene = env.render() if getattr(env, "render_mode", None) in ("rgb_array", "ansi") else ""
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
