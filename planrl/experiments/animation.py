"""Films an agent's greedy policy."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from planrl.agents.archive import replacing
from planrl.agents.base import Agent
from planrl.domains.adapter import Env, compiled_core
from planrl.domains.canvas import Frame
from planrl.domains.simulator import Simulator
from planrl.errors import InputError
from planrl.experiments.evaluation import evaluate

_USUAL_STEPS = 500
_LAST_FRAME_MILLISECONDS = 1000
_SHORTEST_FRAME_MILLISECONDS = 20  # browsers slow down anything quicker


def animate(
    agent: Agent,
    path: str | Path,
    env: Env | None = None,
    seed: int = 0,
    max_steps: int | None = None,
) -> None:
    """Write one greedy episode as a GIF.

    Args:
        agent: The agent to film.
        path: The file to write.
        env: Where to play: by default the agent's own environment. A Python one needs
            render_mode="rgb_array".
        seed: Fixes the episode.
        max_steps: Cuts it short: by default at 500.

    Raises:
        InputError: The environment cannot render, or the file cannot be written.

    Example:
        planrl.animate(agent, "taxi.gif", gymnasium.make("Taxi-v4", render_mode="rgb_array"))
    """
    from PIL import Image

    env = agent.env if env is None else env
    frames: list[Image.Image] = []

    def film(simulator: Simulator) -> None:
        picture = Image.fromarray(_pixels(_render(env, simulator)))
        frames.append(picture.quantize(method=Image.Quantize.FASTOCTREE))

    evaluate(agent, env, episodes=1, seed=seed, max_steps=max_steps or _USUAL_STEPS, watch=film)
    each = max(_SHORTEST_FRAME_MILLISECONDS, 1000 / (env.metadata.get("render_fps") or 30))
    durations = [each] * (len(frames) - 1) + [_LAST_FRAME_MILLISECONDS]
    with replacing(path) as file:
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
        )


def _render(env: Env, simulator: Simulator) -> Any:
    if core := compiled_core(env):
        return core.draw(simulator.state)
    if env.render_mode != "rgb_array":
        raise InputError(f'a GIF needs render_mode="rgb_array", found {env.render_mode!r}')
    try:
        return env.render()
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"cannot render: {error}") from None


def _pixels(rendered: Any) -> Frame:
    """Return bytes. Floats run from 0 to 1 if none is larger, as in Matplotlib."""
    frame = np.asarray(rendered)
    if frame.dtype.kind not in "uif" or frame.ndim < 2 or frame.shape[2:] not in [(), (3,), (4,)]:
        found = f"an array of shape {frame.shape}" if frame.ndim else repr(rendered)
        raise InputError(f"expected a picture as rows of RGB pixels, found {found}")
    scale = 255 if frame.dtype.kind == "f" and frame.max() <= 1 else 1
    return np.asarray(np.clip(frame * scale, 0, 255), np.uint8)
