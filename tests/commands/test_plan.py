import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from planrl.commands import main
from tests.planning.helpers import CANAL, TRIP, blocks, texts


@pytest.fixture
def save(tmp_path):
    def write(files):
        for name, content in files:
            (tmp_path / name).write_text(content)
        return [str(tmp_path / name) for name, _ in files]

    return write


def run(*arguments):
    return CliRunner().invoke(main, ["plan", *arguments])


def test_a_plan_prints_in_the_competition_format(save):
    result = run(*save(texts(CANAL, TRIP)))
    assert result.exit_code == 0
    assert result.stdout == "(sail q1 q2)\n(sail q2 q3)\n; cost = 2 (unit cost)\n"


def test_json_is_one_object_with_the_plan_and_its_cost(save):
    report = json.loads(run(*save(texts(CANAL, TRIP)), "--optimal", "--json").stdout)
    assert (report["plan"], report["cost"]) == (["(sail q1 q2)", "(sail q2 q3)"], 2)


def test_a_warning_is_one_line_on_standard_error_and_is_in_the_json(save):
    domain = CANAL.replace("(moored ?b)", "(moored ?b) (increase (total-cost) 5)")
    result = run(*save(texts(domain, TRIP)), "--json")
    (warning,) = json.loads(result.stdout)["warnings"]
    assert "action costs are not used" in warning
    assert f"Warning: {warning}" in result.stderr.splitlines()


def test_unsolvable_names_just_the_goals_that_cannot_be_reached(save):
    goal = "(and (moored q2) (moored q3) (water q3 q1) (not (water q1 q2)))"
    problem = TRIP.replace("(water q2 q3)", "").replace("(moored q3)", goal)
    result = run(*save(texts(CANAL, problem)), "--json")
    unreachable = ["(moored q3)", "(water q3 q1)", "(not (water q1 q2))"]
    assert result.exit_code == 3
    assert json.loads(result.stdout)["unreachable"] == unreachable
    assert f"unsolvable: no action can reach {' '.join(unreachable)}" in result.stderr


@pytest.mark.parametrize("limit", [["--time-limit", "0.1"], ["--memory-limit", "1"]])
def test_a_limit_is_exit_status_4(save, limit):
    assert run(*save(blocks(16, ring=True)), *limit).exit_code == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--planner", "fastest"], "expected a planner"),
        (["--planner", "greedy", "--optimal"], "does not promise the cheapest plan"),
        (["--time-limit", "-1"], "--time-limit"),
    ],
)
def test_senseless_options_are_exit_status_2(save, options, message):
    result = run(*save(texts(CANAL, TRIP)), *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_plan_does_not_depend_on_the_hash_seed(save):
    files = save(blocks(7))
    command = [sys.executable, "-c", "from planrl.commands import main; main()", "plan", *files]
    for seed in "12":
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        assert subprocess.check_output(command, env=environment, text=True) == run(*files).stdout
