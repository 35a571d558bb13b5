"""Agents that release 0.1.0 saved still load, play as well as they did, and go on learning.

The expected figures were measured with that release. The files are its own bytes, packed with xz
because the format is not compressed.
"""

import lzma
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import planrl
from planrl.agents.archive import read_archive
from planrl.agents.saving import restore
from planrl.domains.region_grid.env import RegionGrid
from planrl.experiments.regions import RegionSetup
from planrl.planning import Text
from tests.agents.planq import format_2_tasks

SAVED = Path(__file__).parent / "saved"


class Figures(NamedTuple):
    steps: int
    mean_return: float  # as `mean_return` below measures it
    tries: dict[str, int]
    costs: dict[str, float]  # of some of the ground operators
    repairs: tuple[tuple[str, str, str], ...] = ()
    return_tolerance: float = 1e-6
    max_steps: int = 200


MILES = {"(drive s a)": 1, "(drive a g)": 20, "(drive s b)": 9, "(drive b g)": 11}
FOUND = "(:action achieve-safe\n  :parameters ()\n  :precondition (and)\n  :effect (safe))"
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
    # Equally short trips end in different poses, which changes how many fit into an episode. In a
    # long one, that matters far less than a wasted step would.
    "region_grid": Figures(
        2000,
        757.5,
        {"north": 94, "east": 87, "south": 91, "west": 92},
        {"(north n1 n0)": 3.66, "(west n2 n1)": 3.68},
        return_tolerance=0.5,
        max_steps=5000,
    ),
    "office": Figures(8000, 1, {"walk": 755, "do": 0}, {"(walk a b)": 8, "(walk a d)": 13}),
    "floor_spatial": Figures(3000, -6.247666, {"go": 630}, {"(go)": 4.78}),
    # The label gives the objects, so the ground operators depend on the episode.
    "orchard_labelled": Figures(2000, -4.8, {"pick": 785}, {}),
    "high_ledge": Figures(8000, -24, {"climb": 359, "cross": 359}, {"(climb)": 20, "(cross)": 4}),
    "hallway_found": Figures(
        3000,
        -10,
        {"walk": 272, "achieve-safe": 266},
        {"(walk)": 7, "(achieve-safe)": 3.01},
        repairs=(("achieve-safe", "missing operator", FOUND),),
    ),
}


def unpacked(name, folder):
    path = folder / "released"
    path.write_bytes(lzma.decompress((SAVED / f"{name.replace('_', '-')}.v2.xz").read_bytes()))
    return path


def load(name, folder):
    return load_for(name, unpacked(name, folder))


def load_for(name, path):
    env, model = getattr(format_2_tasks, name)()
    return planrl.load(path, env, model=model)


def mean_return(agent, max_steps=200):
    return planrl.evaluate(agent, episodes=20, seed=0, max_steps=max_steps).mean_return


def tries(agent):
    return {schema: figures.tries for schema, figures in agent.report().operators.items()}


def repairs(agent):
    return tuple((each.operator, each.kind, each.pddl) for each in agent.report().repairs)


@pytest.mark.parametrize("name", RELEASED)
def test_it_plays_as_well_as_it_did(name, tmp_path):
    agent, released = load(name, tmp_path), RELEASED[name]
    least = released.mean_return - released.return_tolerance
    assert mean_return(agent, released.max_steps) >= least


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
    least = released.mean_return - released.return_tolerance
    assert mean_return(agent, released.max_steps) >= least


def test_the_office_errands_are_as_short_as_they_were(tmp_path):
    played = planrl.evaluate(load("office", tmp_path), episodes=4)
    assert played.lengths.tolist() == [15, 29, 29, 30]


def test_the_repaired_domain_is_the_one_that_is_planned_with(tmp_path):
    assert "(waiting red)" not in load("taxi_repaired", tmp_path).domain()


def test_it_learns_that_a_failure_which_it_avoided_is_cheap(tmp_path):
    """The release walked, in 24 steps. Jumping takes 20 + (1 + 0.3) / 0.7 on average."""
    agent = load("low_ledge", tmp_path)
    assert mean_return(agent) >= -24
    played = planrl.evaluate(agent.learn(2000), episodes=200, seed=0)
    assert played.mean_length == pytest.approx(20 + 1.3 / 0.7, abs=0.5)


def test_it_loads_into_a_larger_problem(tmp_path):
    path = unpacked("region_grid", tmp_path)
    agent = planrl.load(path, RegionGrid(10), model=RegionSetup(10).model)
    assert planrl.evaluate(agent, episodes=5, seed=0, max_steps=2000).mean_return >= 62.8 - 0.5


def test_it_loads_once_the_domain_declares_the_operator_that_it_found(tmp_path):
    env, model = format_2_tasks.hallway_found()
    domain = Text("d.pddl", load("hallway_found", tmp_path).domain())
    problem = Text("p.pddl", "(define (problem p) (:domain d) (:init) (:goal (done)))")
    declared = planrl.SymbolicModel(domain, problem, model.label, None, model.abstraction)
    assert mean_return(planrl.load(unpacked("hallway_found", tmp_path), env, model=declared)) == -10


def test_a_group_goes_on_from_its_checkpoint(tmp_path):
    path, seen = unpacked("roads_group", tmp_path), []
    agent = format_2_tasks.group_on_the_roads(path, lambda agent: seen.append(agent.steps))
    assert (seen, mean_return(agent)) == ([1000, 1500], -20)


@pytest.mark.parametrize("name", ["roads_select", "region_grid"])
@pytest.mark.slow
def test_no_wild_number_in_a_file_can_reach_outside_an_array(name, tmp_path):
    header, saved = read_archive(unpacked(name, tmp_path), "agent")
    refused = set()
    for key in saved.names():
        array = saved.raw(key)
        for wild in (-(2**30), 2**30) if array.dtype.kind == "i" and array.size else ():
            agent = planrl.PlanQ(*getattr(format_2_tasks, name)(), seed=0)
            try:
                restore(agent, header, saved.updated({key: np.full_like(array, wild)}))
            except planrl.InputError:
                refused.add(key)
            else:
                steps = agent.steps
                assert agent.learn(50).steps == steps + 50
    assert refused >= {f"memory/skill0/{key}" for key in ("edges", "handovers", "task/parents")}
