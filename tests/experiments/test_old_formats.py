"""Every release opens the files in format-1/, so they are never written again.

They are the folder of `COMMAND`, and the checkpoint of its first run after 100 of its 200 steps.
Those in format-1-defaults/ are checkpoints of `resumed`, with default learners, after 2,000 steps.
"""

import json
import shutil
from pathlib import Path

import gymnasium
import pytest
from click.testing import CliRunner

import planrl
from planrl.commands import main
from planrl.errors import InputError
from planrl.parallel.worker_group import WorkerGroup

SAVED = Path(__file__).with_name("format-1")
COMMAND = "parallel --steps 200 --agents 2 --runs 2 --period 50 --message-size 16 --processes 1"


def printed(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_results_of_format_1_are_plotted(tmp_path):
    drawn = printed("plot", SAVED, "--label", "old", "--title", "Car", "--out", tmp_path / "x.svg")
    assert drawn["panels"] == {"Car": ["old"]}
    assert "steps per agent" in (tmp_path / "x.svg").read_text()


def test_a_folder_and_a_checkpoint_of_format_1_are_resumed(tmp_path, monkeypatch):
    folder = shutil.copytree(SAVED, tmp_path / "old")
    journal = folder / "runs.jsonl"
    journal.write_text(journal.read_text().splitlines()[-1])  # only the second run has finished
    (folder / "results.json").unlink()

    began_at, run = [], WorkerGroup.run

    def note_and_run(workers, should_pause):
        began_at.append([agent.steps for agent in workers.agents])
        return run(workers, should_pause)

    monkeypatch.setattr(WorkerGroup, "run", note_and_run)
    results = printed(*COMMAND.split(), "--out", folder, "--resume")
    assert began_at == [[100, 100]]
    assert (results["runs"], results["steps"]) == (2, 200)
    assert (
        results["scores"] == json.loads((SAVED / "results.json").read_text())["results"]["scores"]
    )


def resumed(learner, path, **rates):
    ice = planrl.compile_table(gymnasium.make("FrozenLake-v1"))
    group = {"agents": 2, "period": 50, "message_size": 16, "transport": "simulated"}
    return planrl.train_group(
        lambda rank: learner(ice, seed=0, rank=rank, **rates), 4000, checkpoint=path, **group
    ).agent


# The sums are those of the weights after an unbroken run of the release that wrote format 1.
@pytest.mark.parametrize(
    ("learner", "name", "alpha", "total"),
    [
        (planrl.QLearning, "q-learning", 0.4, 11.02272469116367),
        (planrl.Sarsa, "sarsa", 0.3, 8.327736286607152),
    ],
)
def test_a_default_learner_of_format_1_keeps_its_settings(tmp_path, learner, name, alpha, total):
    path = shutil.copy(SAVED.with_name("format-1-defaults") / f"{name}.planrl", tmp_path)
    with pytest.raises(InputError, match=f"it began with alpha {alpha}, not 0.1"):
        resumed(learner, path, alpha=0.1)
    for _ in range(2):  # the second time from the checkpoint that the first has written
        agent = resumed(learner, path)
        assert (agent.steps, agent.settings()["alpha"]) == (4000, alpha)
        assert agent.knowledge()[0].weights.sum() == pytest.approx(total, rel=1e-9)
