"""Agents that release 0.1.0 saved still load, play as well as they did, and go on learning.

The expected figures were measured with that release. The files are its own bytes, packed with xz
because the format is not compressed.
"""

import lzma
from pathlib import Path
from typing import NamedTuple

import pytest

import planrl
from tests.agents.planq import format_2_tasks

SAVED = Path(__file__).parent / "saved"


class Figures(NamedTuple):
    steps: int
    mean_return: float  # as `mean_return` below measures it
    tries: dict[str, int]
    costs: dict[str, float]  # of some of the ground operators
    repairs: tuple[tuple[str, str, str], ...] = ()
    return_tolerance: float = 1e-6


MILES = {"(drive s a)": 1, "(drive a g)": 20, "(drive s b)": 9, "(drive b g)": 11}
RELEASED = {
    "roads_select": Figures(3000, -20, {"drive": 284}, MILES),
    "roads_own_skills": Figures(500, -20, {"drive": 48}, MILES),
    "roads_classic": Figures(3000, -5, {"drive": 902}, {"(drive s a)": 1, "(drive a g)": 1}),
    "roads_tiled": Figures(3000, -5, {"drive": 1182}, {"(drive s a)": 2.02, "(drive a g)": 3.02}),
    "taxi_views": Figures(
        3000, 7.45, {"fetch": 200, "deliver": 193}, {"(fetch red)": 5.64, "(deliver blue)": 4.77}
    ),
    "taxi_repaired": Figures(
        8000,
        7.45,
        {"fetch": 552, "deliver": 550},
        {"(fetch red)": 5.82, "(deliver blue)": 4.51},
        repairs=(("fetch", "wrong effect", "(waiting red)"),),
    ),
    # Equally short trips end in different poses, which changes how many fit into an episode.
    "region_grid": Figures(
        2000,
        29.25,
        {"north": 94, "east": 87, "south": 91, "west": 92},
        {"(north n1 n0)": 3.66, "(west n2 n1)": 3.68},
        return_tolerance=0.5,
    ),
    "office": Figures(8000, 1, {"walk": 755, "do": 0}, {"(walk a b)": 8, "(walk a d)": 13}),
    "floor_spatial": Figures(3000, -6.247666, {"go": 630}, {"(go)": 4.78}),
    # The label gives the objects, so the ground operators depend on the episode.
    "orchard_labelled": Figures(2000, -4.8, {"pick": 785}, {}),
}


def load(name, folder):
    path = folder / "released"
    path.write_bytes(lzma.decompress((SAVED / f"{name.replace('_', '-')}.v2.xz").read_bytes()))
    return load_for(name, path)


def load_for(name, path):
    env, model = getattr(format_2_tasks, name)()
    return planrl.load(path, env, model=model)


def mean_return(agent):
    return planrl.evaluate(agent, episodes=20, seed=0, max_steps=200).mean_return


def tries(agent):
    return {schema: figures.tries for schema, figures in agent.report().operators.items()}


def repairs(agent):
    return tuple((each.operator, each.kind, each.pddl) for each in agent.report().repairs)


@pytest.mark.parametrize("name", RELEASED)
def test_it_plays_as_well_as_it_did(name, tmp_path):
    released = RELEASED[name]
    assert mean_return(load(name, tmp_path)) >= released.mean_return - released.return_tolerance


@pytest.mark.parametrize("name", RELEASED)
def test_it_keeps_its_counts_costs_and_repairs(name, tmp_path):
    agent, released = load(name, tmp_path), RELEASED[name]
    assert (agent.steps, tries(agent)) == (released.steps, released.tries)
    assert repairs(agent) == released.repairs
    costs = {operator: agent.costs()[operator] for operator in released.costs}
    assert costs == pytest.approx(released.costs, rel=0.02)


@pytest.mark.parametrize("name", RELEASED)
def test_it_goes_on_learning_and_can_be_saved_again(name, tmp_path):
    load(name, tmp_path).learn(1000).save(tmp_path / "again")
    agent, released = load_for(name, tmp_path / "again"), RELEASED[name]
    assert agent.steps == released.steps + 1000
    assert sum(tries(agent).values()) > sum(released.tries.values())
    assert repairs(agent) == released.repairs
    assert mean_return(agent) >= released.mean_return - released.return_tolerance


def test_the_office_errands_are_as_short_as_they_were(tmp_path):
    played = planrl.evaluate(load("office", tmp_path), episodes=4)
    assert played.lengths.tolist() == [15, 29, 29, 30]


def test_the_repaired_domain_is_the_one_that_is_planned_with(tmp_path):
    assert "(waiting red)" not in load("taxi_repaired", tmp_path).domain()
