"""What a step with spatial skills costs, beyond the environment and the model's own functions.

python benchmarks/spatial_speed.py
"""

import copy
import functools
import sys
import time
from pathlib import Path

import gymnasium

import planrl

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks import map_worlds, worlds


class Stopwatch:
    """Adds up the time spent in the functions that it wraps."""

    seconds = 0.0

    @functools.cache  # noqa: B019 (operators share a scene only if they have the same function)
    def wrap(self, function):
        def timed(*args, **options):
            started = time.perf_counter()
            answer = function(*args, **options)
            self.seconds += time.perf_counter() - started
            return answer

        return function and timed

    def own_microseconds(self, work, steps):
        self.seconds, started = 0.0, time.perf_counter()
        work(steps)
        return 1e6 * (time.perf_counter() - started - self.seconds) / steps


def measure(env, model, steps):
    """Return the cost of a step in the first `steps` of learning, in the next, and in acting."""
    watch, model, env = Stopwatch(), copy.copy(model), gymnasium.Wrapper(env)
    env.step, env.reset = watch.wrap(env.env.step), watch.wrap(env.env.reset)
    model.label, model.goal = watch.wrap(model.label), watch.wrap(model.goal)
    model.abstraction = {
        name: planrl.Spatial(watch.wrap(spec.scene), watch.wrap(spec.targets))
        for name, spec in model.abstraction.items()
    }
    warm = planrl.PlanQ(env, model, seed=1).learn(500)
    warm.act(env.reset()[0])
    agent = planrl.PlanQ(env, model, seed=0)

    def act(steps):
        is_over = True
        for _ in range(steps):
            if is_over:
                observation, _ = env.reset()
                agent.reset()
            observation, _, terminated, truncated, _ = env.step(agent.act(observation))
            is_over = terminated or truncated

    return [watch.own_microseconds(work, steps) for work in (agent.learn, agent.learn, act)]


def cases():
    for size in (25, 250):
        yield f"floor, {size}x{size}", map_worlds.Floor(size), map_worlds.errand()
    yield "slippery floor, 200x200", map_worlds.Rink(200, slip=0.2), map_worlds.errand()
    yield "40 random poses, 12x12", map_worlds.Rink(12, poses=40), map_worlds.errand()
    rooms = worlds.example("minigrid", "levels")
    for view, whole_map in (("whole map", True), ("7x7 view", False)):
        env = rooms.make_env("MiniGrid-MultiRoom-N6-v0", whole_map)
        yield f"MultiRoom-N6, 25x25, {view}", env, rooms.model


if __name__ == "__main__":
    print(f"{'microseconds a step':32} first 5,000   next 5,000       acting")
    for name, env, model in cases():
        print(f"{name:32}", *(f"{cost:11.0f} " for cost in measure(env, model, 5_000)), flush=True)
