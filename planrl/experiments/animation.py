"""Films an agent's greedy policy."""

from pathlib import Path

import gymnasium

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
    """Write one greedy episode as a GIF, by default up to 500 steps of it.

    A Python environment needs render_mode="rgb_array".
    """
    from PIL import Image

    env = agent.env if env is None else env
    frames: list[Image.Image] = []

    def film(simulator: Simulator) -> None:
        picture = Image.fromarray(_frame(env, simulator))
        frames.append(picture.quantize(method=Image.Quantize.FASTOCTREE))

    evaluate(agent, env, episodes=1, seed=seed, max_steps=max_steps or _USUAL_STEPS, watch=film)
    each = max(_SHORTEST_FRAME_MILLISECONDS, 1000 / env.metadata.get("render_fps", 30))
    durations = [each] * (len(frames) - 1) + [_LAST_FRAME_MILLISECONDS]
    with replacing(path) as file:
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
        )


def _frame(env: Env, simulator: Simulator) -> Frame:
    if core := compiled_core(env):
        return core.draw(simulator.state)
    if env.render_mode != "rgb_array":
        raise InputError(f'a GIF needs render_mode="rgb_array", found {env.render_mode!r}')
    try:
        frame: Frame = env.render()  # type: ignore[assignment]
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"cannot render: {error}") from None
    return frame
