"""A boat with continuous thrust, trained by an outside learner in `OperatorEnv`.

The planner runs that policy to stop at each site, beside a docking controller written by hand.
"""

from pathlib import Path

import gymnasium
import numpy as np

import planrl

BOAT, VELOCITY, SITES, SAMPLED = 0, 1, slice(2, 5), 5


class Bay(gymnasium.Env):
    """Stop at each of three sites, and then at the origin. An observation has one row for each of
    the position, the velocity and the sites, and a last row whose first entry has a bit for each
    site that has been sampled.
    """

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (6, 2), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros((6, 2))
        self.state[SITES] = self.np_random.uniform(-1, 1, (3, 2))
        return self.state.copy(), {}

    def step(self, action):
        state = self.state
        state[VELOCITY] = 0.95 * state[VELOCITY] + 0.03 * np.clip(action, -1, 1)
        state[BOAT] += state[VELOCITY]
        for number, site in enumerate(state[SITES]):
            state[SAMPLED, 0] = int(state[SAMPLED, 0]) | has_stopped_at(state, site) << number
        return state.copy(), -1.0, ("docked",) in label(state), False, {}


def has_stopped_at(state, place):
    return bool(np.hypot(*(state[BOAT] - place)) < 0.1 and np.hypot(*state[VELOCITY]) < 0.03)


def label(state):
    atoms = {("sampled", f"s{n}") for n in range(3) if int(state[SAMPLED, 0]) >> n & 1}
    return atoms | {("docked",)} if len(atoms) == 3 and has_stopped_at(state, 0) else atoms


def make_model(skills=None):
    folder = Path(__file__).parent
    return planrl.SymbolicModel(
        folder / "domain.pddl", folder / "problem.pddl", label, skills=skills
    )


def offset(seen):
    """The way to the site, in an observation of the `OperatorEnv`."""
    return seen["observation"][SITES][seen["arguments"][0]] - seen["observation"][BOAT]


def linear_policy(weights):
    return lambda seen: np.tanh(weights @ np.append(offset(seen), seen["observation"][VELOCITY]))


def train(env, rng, generations=12, population=24):
    """The cross-entropy method, which any other learner of Gymnasium tasks could replace."""

    def distance_summed(weights, seed):
        policy, (seen, _), total = linear_policy(weights), env.reset(seed=seed), 0.0
        for _ in range(40):
            seen, _, succeeded, _, _ = env.step(policy(seen))
            if succeeded:
                break
            total += 0.2 + np.hypot(*offset(seen))
        return total

    mean, spread = np.zeros((2, 4)), 8.0
    for _ in range(generations):
        trials, seeds = rng.normal(mean, spread, (population, 2, 4)), rng.integers(1 << 30, size=3)
        scores = [sum(distance_summed(each, int(seed)) for seed in seeds) for each in trials]
        elite = trials[np.argsort(scores)[: population // 4]]
        mean, spread = elite.mean(axis=0), elite.std(axis=0) + 1.0
    return linear_policy(mean)


def dock(state, args):
    return -4 * state[BOAT] - 18 * state[VELOCITY]


def make_agent(seed=0):
    sampling = planrl.OperatorEnv(Bay(), make_model(), "sample")
    policy = train(sampling, np.random.default_rng(seed))
    model = make_model({"sample": sampling.as_skill(policy), "dock": dock})
    return planrl.PlanQ(gymnasium.wrappers.TimeLimit(Bay(), 300), model, seed=seed)


if __name__ == "__main__":
    agent = make_agent().learn(2_000)  # The skills are fixed, so this only measures their costs.
    print(agent.report())
    print("Plan:", *agent.plan(Bay().reset(seed=0)[0]))
    played = planrl.evaluate(agent)
    print(f"{played.terminated.mean():.0%} of surveys dock, in {played.mean_length:.0f} steps")
