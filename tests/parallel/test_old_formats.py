"""Every release opens the files in format-1/, so they are never written again.

They are the folder of `COMMAND`, and the checkpoint of its first run after 100 of its 200 steps.
"""

import json
import shutil
from pathlib import Path

from click.testing import CliRunner

from planrl.commands import main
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

    def note_and_run(team, should_pause):
        began_at.append([agent.steps for agent in team.agents])
        return run(team, should_pause)

    monkeypatch.setattr(WorkerGroup, "run", note_and_run)
    results = printed(*COMMAND.split(), "--out", folder, "--resume")
    assert began_at == [[100, 100]]
    assert (results["runs"], results["steps"]) == (2, 200)
    assert (
        results["scores"] == json.loads((SAVED / "results.json").read_text())["results"]["scores"]
    )
