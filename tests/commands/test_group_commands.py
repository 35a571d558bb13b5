"""`parallel`, `bandit`, `budget`, `reproduce` and `plot`, as a user calls them."""

import json
import os
import signal
import sys
import time

import pytest
from click.testing import CliRunner
from PIL import Image

from planrl.commands import main
from planrl.experiments.studies import Study
from planrl.parallel.settings import METHODS
from tests.parallel.helpers import CLI, finish, invoke, printed, run, start


def call(*arguments, status=0):
    result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments and not status else result.output


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_mountain_car(method):
    arguments = "--method", method, "--steps", 20_000, "--period", 500, "--runs", 3
    results = call("parallel", *arguments, "--processes", 1, "--json")
    assert (results["agents"], results["transport"], results["steps"]) == (4, "simulated", 20_000)
    assert len(results["episode_lengths"]) == 3
    assert results["median_episode_length"] < 250


def test_the_simulated_defaults_are_the_thesis():
    results = call("parallel", "--domain", "grid-high", "--steps", 5000, "--json")
    assert (results["period"], results["message_size"]) == (2500, 512)


def test_runs_do_not_depend_on_the_processes():
    one, three = (
        call("parallel", "--steps", 6000, "--runs", 5, "--processes", processes, "--json")
        for processes in (1, 3)
    )
    assert one["episode_lengths"] == three["episode_lengths"]
    assert len(set(one["episode_lengths"])) > 1


def test_simulated_times_are_labelled():
    arguments = "parallel", "--seconds", 0.02, "--network", "1e-6,1e-5,1e9"
    assert "simulated time" in call(*arguments)
    assert call(*arguments, "--json")["clock"] == "simulated"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps", 10, "--seconds", 1], "not both"),
        (["--seconds", "nan"], "seconds must be"),
        (["--seconds", 0], "more than zero"),
        (["--period", "often"], "--period"),
        (["--agents", 10**9], "agents must be at most"),
        (["--network", "wifi"], "ethernet, infiniband"),
        (["--resume"], "needs --out"),
        (["--map", "x.png"], "only the grid worlds"),
        (["--agents", 16, "--combination", "sum", "--message-size", 999], "diverged"),
    ],
)
def test_bad_options(arguments, message):
    assert message in call("parallel", *arguments, status=2)


def test_results_are_written_once_and_can_be_overlaid(tmp_path):
    first, second = tmp_path / "first", tmp_path / "cost $5 _$"
    printed = call("parallel", "--steps", 3000, "--runs", 3, "--out", first, "--json")
    saved = json.loads((first / "results.json").read_text())
    assert (saved["format"], saved["results"]) == (1, printed)
    ((line,),) = (panel.values() for panel in saved["panels"].values())
    assert line["low"][-1] <= line["y"][-1] <= line["high"][-1]

    before = {path: path.read_bytes() for path in first.iterdir()}
    assert "already holds" in call("parallel", "--out", first, status=2)
    assert "began with steps 3000" in call("parallel", "--out", first, "--resume", status=2)
    assert {path: path.read_bytes() for path in first.iterdir()} == before

    call("parallel", "--steps", 3000, "--agents", 1, "--out", second)
    picture = tmp_path / "both.png"
    drawn = call("plot", first, second / "results.json", "--out", picture, "--json")
    assert [len(lines) for lines in drawn["panels"].values()] == [2]
    assert Image.open(picture).width > 500
    assert "exists already" in call("plot", first, "--out", picture, status=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[", "damaged"),
        ('{"format": 1e999}', "damaged"),
        ('{"format": 2}', "upgrade"),
        ('{"format": 1, "panels": {"": {"": {"x": [1], "y": [1, 2]}}}}', "no curves"),
    ],
)
def test_plot_names_a_bad_file(tmp_path, text, message):
    (tmp_path / "results.json").write_text(text)
    assert message in call("plot", tmp_path, "--out", tmp_path / "x.png", status=2)


def test_a_search_does_not_resume_the_folder_of_the_command_it_repeats(tmp_path):
    learn = "planq", "--nr", 3, "--steps", 2000, "--runs", 1, "--out", tmp_path
    call(*learn)
    before = (tmp_path / "results.json").read_bytes()
    refusal = call("budget", *learn, "--resume", status=2)
    assert "began with command planq, not budget planq" in refusal
    assert (tmp_path / "results.json").read_bytes() == before


@pytest.mark.parametrize("network", ["1e300,1,1", "1,1e300,1", "1,1,1e-300"])
def test_a_network_too_slow_for_the_clock_is_refused(network):
    assert "up to 86,400 seconds" in call("parallel", "--network", network, status=2)


@pytest.mark.parametrize("fault", [28, 30], ids=["full", "read-only"])
def test_a_bad_folder_is_refused_before_any_learning(tmp_path, monkeypatch, fault):
    def refuse(descriptor):
        raise OSError(fault, os.strerror(fault))

    monkeypatch.setattr(os, "fsync", refuse)
    monkeypatch.setattr(Study, "perform", None)
    assert os.strerror(fault) in call("parallel", "--out", tmp_path, status=2)
    assert not list(tmp_path.iterdir())


def test_a_disk_that_fills_later_does_not_lose_the_printed_results(tmp_path, monkeypatch):
    writes = iter([None])

    def fill(descriptor):
        if next(writes, True):
            raise OSError(28, os.strerror(28))

    monkeypatch.setattr(os, "fsync", fill)
    output = call("parallel", "--steps", 2000, "--out", tmp_path, status=2)
    assert "greedy episode" in output
    assert "No space left" in output


def test_a_refused_run_leaves_its_folder_free(tmp_path):
    call("parallel", "--alpha", 50, "--out", tmp_path, status=2)
    call("parallel", "--steps", 100, "--out", tmp_path)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_stopped_command_resumes_to_the_same_results(tmp_path, how):
    arguments = "parallel", "--domain", "grid-low", "--method", "async", "--runs", 3, "--json"
    arguments += "--steps", 400_000, "--processes", 2, "--checkpoint-every", 0.01
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    expected = call(*arguments[:-2], "--out", unbroken)

    process = start(*CLI, *arguments, "--out", broken)
    while process.poll() is None and not (broken / "checkpoint-0.planrl").exists():
        time.sleep(0.002)
    process.send_signal(how)
    status, _, errors = finish(process)
    assert status == (143 if how == signal.SIGTERM else -how)
    assert "Traceback" not in errors

    for _ in ("cut short", "finished"):
        resumed = call(*arguments, "--out", broken, "--resume")
        assert resumed["episode_lengths"] == expected["episode_lengths"]
    assert (broken / "agent.planrl").read_bytes() == (unbroken / "agent.planrl").read_bytes()
    assert not list(broken.glob("checkpoint*"))


def test_help_and_a_lone_agent_import_nothing_that_they_do_not_need():
    script = """
import sys
from planrl.commands import main
main(["--help"], standalone_mode=False)
assert not {"numpy", "numba"} & set(sys.modules)
main(["parallel", "--agents", "1", "--steps", "100"], standalone_mode=False)
assert not {"mpi4py", "matplotlib"} & set(sys.modules)
"""
    status, _, errors = run(sys.executable, "-c", script)
    assert status == 0, errors


def test_bandit(tmp_path):
    results = call("bandit", "--trials", 50, "--runs", 300, "--out", tmp_path, "--json")
    rewards, rates = results["mean_reward"], results["optimal_action_rate"]
    assert (len(rewards), len(rates)) == (50, 50)
    assert (rewards[0], rates[0]) == pytest.approx((1.0, 0.1), abs=0.1)
    assert rewards[-1] > 2
    assert (tmp_path / "curve.png").exists()
    line = json.loads((tmp_path / "results.json").read_text())["panels"]["Mean reward"][""]
    assert line["x"] == list(range(1, 51))


def test_budget(tmp_path):
    arguments = "budget", "--agents", 1, "--target", 200, "--processes", 1
    found = call(*arguments, "--out", tmp_path, "--json")
    low, high = found["interval"]
    assert 1000 < low < found["steps"] < high < 30_000
    assert call(*arguments, "--out", tmp_path, "--resume", "--json") == found
    confirmed = call("parallel", "--agents", 1, "--steps", found["steps"], "--runs", 20, "--json")
    assert confirmed["median_episode_length"] <= 200
    assert "not reached" in call(*arguments, "--steps", 500, status=4)


def test_budget_for_other_agents():
    few = "--runs", 1, "--json"
    assert 100 < call("budget", "planq", "--nr", 6, *few)["steps"] < 5000
    lake = "FrozenLake-v1", "--target", 0.5, "--compile"
    assert 1000 < call("budget", "train", *lake, *few)["steps"] < 800_000
    assert "go after" in call("budget", "--agents", 2, "planq", status=2)


def test_reproduce(tmp_path):
    printed = call("reproduce", "bandits", "--quick", "--out", tmp_path, "--json")
    lines = printed["experiments"]["bandits"]["Best arm"]
    early = [line["y"][50] for line in lines.values()]
    assert early == sorted(early)
    assert Image.open(tmp_path / "bandits.png").width > 500
    assert "already holds" in call("reproduce", "bandits", "--quick", "--out", tmp_path, status=2)
    assert "merge-functions" in call("reproduce", "nothing", status=2)


def test_parallel_compares_the_group_with_one_agent():
    line = "parallel --agents 4 --network 1e-6,1e-9,1e12 --period 100 --message-size 256"
    gain = printed(f"{line} --steps 100 --compare --processes 1")["gain"]
    one, group = gain["one_agent"], gain["group"]
    assert gain["target"] == 130
    assert 1.3 < one["steps"] / group["steps"] < 8
    assert one["seconds"] == pytest.approx(one["steps"] * 1e-6)
    assert group["seconds"] > group["steps"] * 1e-6
    assert "no usual target" in invoke("parallel --domain grid-low --map x --compare", 2).stderr
