"""A checkpoint notices the edits of a notebook, which has no file to compare."""

import sys
import types

import pytest

import planrl

CELL = """
import dataclasses, functools, types
import gymnasium, numpy, planrl

PAYING, FEES, MAP, log, calls = 0, {"pull": 0.5}, numpy.zeros(3), [], 0
options = types.SimpleNamespace(bonus=2)

@dataclasses.dataclass
class Prices:
    prize: float

def tax(rate=0.25):
    return rate * MAP[0]

class Levers(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    scale = 3

    def __init__(self, prices):
        self.prices, self.pulled = prices, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pulled = False
        return 0, {}

    def step(self, action):
        global calls
        calls, self.pulled = calls + 1, True
        log.append(action)
        prize = self.scale * self.prices.prize * (action == PAYING)
        return 0, prize - FEES["pull"] - tax() + options.bonus, True, False, {}

env = gymnasium.wrappers.TransformReward(Levers(Prices(7)), lambda reward: reward / 4)

def make_agent(rank):
    return planrl.QLearning(env, seed=0, rank=rank)
"""


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr("planrl.experiments.training._WORTH_KEEPING_SECONDS", 0.0)

    def run(notebook, accept_changes=False, **options):
        checkpoint = planrl.Checkpoint(tmp_path / "x", accept_changes=accept_changes)
        return planrl.train_group(notebook["make_agent"], 100, checkpoint=checkpoint, **options)

    return run


def executed(cell):
    exec(cell, notebook := {})
    return notebook


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("calls = 0, {", "calls = 1, {", "PAYING"),
        ("0.5", "0.6", "FEES"),
        ("zeros", "ones", "MAP"),
        ("bonus=2", "bonus=1", "SimpleNamespace.bonus"),
        ("0.25", "0.3", "a default of tax"),
        ("scale = 3", "scale = 4", "Levers.scale"),
        ("Prices(7)", "Prices(8)", "Prices.prize"),
        ("- tax()", "+ tax()", "Levers.step"),
        ("reward / 4", "reward / 5", "<lambda>"),
    ],
)
def test_an_edit_is_refused_by_name(train, old, new, name):
    train(executed(CELL))
    edited = executed(CELL.replace(old, new))
    with pytest.raises(planrl.InputError, match=f"{name} has changed"):
        train(edited)
    train(edited, accept_changes=True)
    train(edited)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("fractions.Fraction(1, 2)", "fractions.Fraction(1, 3)"),
        ("pathlib.Path('easy')", "pathlib.Path('hard')"),
        ("collections.deque([1])", "collections.deque([2])"),
        ("types.MappingProxyType({1: 1})", "types.MappingProxyType({1: 2})"),
        ("numpy.array([1, None])", "numpy.array([2, None])"),
        ("numpy.sin", "numpy.cos"),
        ("min", "max"),
        ("Slotted(1)", "Slotted(2)"),
    ],
)
def test_a_constant_of_any_common_kind_is_compared(train, old, new):
    cell = f"""import collections, fractions, pathlib{CELL.replace("log.append(action)", "GIVEN")}
@dataclasses.dataclass(slots=True)
class Slotted:
    size: int
GIVEN = """
    train(executed(cell + old))
    train(executed(cell + old))
    with pytest.raises(planrl.InputError, match=r"(GIVEN|Slotted.size) has changed"):
        train(executed(cell + new))


def test_state_and_comments_are_no_edit(train):
    notebook = executed(CELL)
    planrl.evaluate(train(notebook).agent)
    train(notebook)
    train(notebook)
    commented = executed(CELL.replace("global calls", '"""Pull."""\n\n        global calls  # all'))
    assert train(commented).steps == 100
    assert not commented["log"]


def test_a_script_that_computes_a_value_anew_may_finish_its_work(train, monkeypatch, capsys):
    script = types.ModuleType("script")
    script.__file__ = __file__
    monkeypatch.setitem(sys.modules, "script", script)
    exec(CELL, vars(script))
    train(vars(script), callback=lambda agent: False, every=50)
    script.PAYING = 1
    assert train(vars(script)).steps == 100
    assert "although PAYING has changed" in capsys.readouterr().err
    script.PAYING = 0
    with pytest.raises(planrl.InputError, match="PAYING has changed"):
        train(vars(script))
