"""Learn one outside benchmark from scratch, and score the final policy on new worlds.

    python benchmarks/worlds.py MiniGrid-MultiRoom-N6-v0 --seed 0 --shuffle-actions --json
    python benchmarks/worlds.py crafter --seed 0 --shuffle-actions

NAME is a MiniGrid or BabyAI id, `crafter`, `lake` or `floor`. Needs `pip install ".[examples]"`.
"""

import argparse
import importlib
import json
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np

import planrl

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks import map_worlds

# Scoring starts from seeds that no training run uses.
FIRST_TEST_SEED = 10**6


def example(folder, module):
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / folder))
    return importlib.import_module(module)


def shuffled(env, options):
    if not options.shuffle_actions:
        return env
    order = np.random.default_rng(options.seed).permutation(env.action_space.n).tolist()
    return gymnasium.wrappers.TransformAction(env, order.__getitem__, None)


def train(make_env, model, options, steps):
    steps, started = options.steps or steps, time.process_time()

    def make_agent(rank=0):
        return planrl.PlanQ(shuffled(make_env(), options), model, seed=options.seed, rank=rank)

    if options.agents == 1:
        agent = make_agent().learn(steps)
    else:
        agent = planrl.train_group(make_agent, steps, agents=options.agents).agent
    if options.report:
        print(agent.report())
    return agent, {"steps": steps, "training_cpu_seconds": round(time.process_time() - started, 1)}


def episodes(agent, env, options, count):
    """Play in a plain Gymnasium loop. Yield each episode's last observation, return and length."""
    env = shuffled(env, options)
    for episode in range(options.episodes or count):
        observation, _ = env.reset(seed=FIRST_TEST_SEED * (options.seed + 1) + episode)
        agent.reset()
        total, length, is_over = 0.0, 0, False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
            total, length, is_over = total + reward, length + 1, terminated or truncated
        yield observation, total, length


def minigrid(options):
    module = example(
        "minigrid",
        "babyai"
        if options.name.startswith("BabyAI") and "KeyCorridor" not in options.name
        else "levels",
    )
    whole_map = options.view == "whole"

    def make_env():
        return module.make_env(options.name, whole_map)

    is_easy = whole_map and "ObstructedMaze" not in options.name
    agent, figures = train(
        make_env, module.model, options, 5_000 if is_easy or module.__name__ == "babyai" else 20_000
    )
    _, returns, lengths = zip(*episodes(agent, make_env(), options, 200), strict=True)
    return figures | {"success": np.mean(np.array(returns) > 0), "length": np.mean(lengths)}


def crafter(options):
    module = example("crafter", "survival")
    agent, figures = train(module.Crafter, module.model, options, 50_000)
    ends, _, lengths = zip(*episodes(agent, module.Crafter(), options, 100), strict=True)
    score, rates = module.score([end["achievements"] for end in ends])
    return figures | {"score": score, "median_life": np.median(lengths), "achievements": rates}


def lake(options):
    """Both chances are exact: the policy's by evaluating it on the true map, state by state."""
    agent, figures = train(map_worlds.RandomLake, map_worlds.errand(), options, 20_000)
    env, chances = map_worlds.RandomLake(), []
    order = (
        np.random.default_rng(options.seed).permutation(4) if options.shuffle_actions else range(4)
    )
    for episode in range(options.episodes or 200):
        env.reset(seed=FIRST_TEST_SEED * (options.seed + 1) + episode)
        policy = [order[agent.act(env.see(state))] for state in range(64)]
        chances.append((env.success_chance(policy), env.success_chance()))
    own, best = np.mean(chances, axis=0)
    return figures | {"success": own, "value_iteration": best, "gap": best - own}


def floor(options):
    agent, figures = train(map_worlds.Floor, map_worlds.errand(), options, 3_000)
    env = map_worlds.Floor(100)
    played = [
        (-total, env.least_cost, end["cells"][tuple(end["position"])] == map_worlds.EXIT)
        for end, total, _ in episodes(agent, env, options, 200)
    ]
    cost, least, success = np.mean(played, axis=0)
    return figures | {"success": success, "cost_over_dijkstra": cost / least}


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("name")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shuffle-actions", action="store_true")
    parser.add_argument("--view", choices=["whole", "7x7"], default="whole", help="for MiniGrid")
    parser.add_argument(
        "--steps", type=int, help="for each agent; by default as in docs/spatial.md"
    )
    parser.add_argument("--agents", type=int, default=1)
    parser.add_argument(
        "--episodes", type=int, help="to score; by default 200, and 100 for Crafter"
    )
    parser.add_argument("--report", action="store_true", help="print what was learned")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    figures = {"crafter": crafter, "lake": lake, "floor": floor}.get(options.name, minigrid)(
        options
    )
    figures = {"name": options.name, "seed": options.seed, **figures}
    print(
        json.dumps(figures) if options.json else "\n".join(f"{k}: {v}" for k, v in figures.items())
    )


if __name__ == "__main__":
    main()
