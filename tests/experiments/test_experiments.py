"""Bandits, the budget search, statistics and sweeps."""

import math
import os
import time

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import planrl
from planrl.agents.bandit import BanditAgent
from planrl.domains.bandit import Bandits
from planrl.experiments import measurements
from planrl.experiments.bandits import BanditExperiment
from planrl.experiments.budgets import least_budget
from planrl.experiments.catalogue import EXPERIMENTS
from planrl.experiments.folders import Folder
from planrl.experiments.pool import Pool, spread
from planrl.experiments.runner import Runner
from planrl.experiments.statistics import summarise, wilson_interval
from planrl.experiments.studies import EPISODE_LENGTH, Study
from planrl.experiments.sweeps import Experiment, Panel, Sweep
from planrl.parallel.settings import GroupConfig, LearningBudget
from planrl.parallel.world import World
from tests.parallel.helpers import car

SERIAL = Runner(processes=1)


def test_bandits_are_a_gymnasium_environment():
    check_env(Bandits(arms=3, count=2), skip_render_check=True)


def test_a_bandit_agent_estimates_the_arms():
    env = Bandits(arms=4, count=2, seed=5)
    agent = BanditAgent(env, seed=0, epsilon=1.0).learn(40_000)
    np.testing.assert_allclose([agent.values(0), agent.values(1)], env.means, atol=0.06)
    assert [agent.act(bandit) for bandit in (0, 1)] == env.means.argmax(axis=1).tolist()


def numpy_bandits(agents, runs, trials, arms=10):
    """Agents that share after every trial all act on one pooled table."""
    random, every = np.random.default_rng(0), np.arange(runs)[:, None]
    means = random.normal(1, 1, (runs, arms))
    pulls, rewards, rates = np.zeros((runs, arms)), np.zeros((runs, arms)), []
    for _ in range(trials):
        values = (rewards / np.maximum(pulls, 1))[:, None] + 1e-9 * random.random(
            (runs, agents, arms)
        )
        explores = random.random((runs, agents)) < 0.1
        arm = np.where(explores, random.integers(arms, size=explores.shape), values.argmax(axis=2))
        np.add.at(pulls, (every, arm), 1)
        np.add.at(rewards, (every, arm), random.normal(means[every, arm]))
        rates.append(np.mean(arm == means.argmax(axis=1)[:, None]))
    return rates


def test_more_bandit_agents_learn_faster_and_agree_with_numpy():
    rates = []
    for agents in (1, 2, 5):
        found = BanditExperiment(agents, trials=60, runs=2000).perform(1)["optimal_action_rate"]
        np.testing.assert_allclose(found, numpy_bandits(agents, 2000, 60), atol=0.05)
        rates.append(found[-1])
    assert rates[0] + 0.1 < rates[1] < rates[2] - 0.1


@pytest.mark.parametrize(("degrees", "table"), [(1, 12.706), (5, 2.571), (19, 2.093), (120, 1.980)])
def test_students_t(degrees, table):
    values = np.arange(degrees + 1.0)
    low, high = summarise(values)["interval"]
    standard_error = values.std(ddof=1) / math.sqrt(len(values))
    assert (high - low) / 2 / standard_error == pytest.approx(table, abs=1e-3)


def test_summary_by_hand():
    summary = summarise([1, 2, 6])  # the variance is 7
    margin = 4.303 * math.sqrt(7 / 3)
    assert (summary["mean"], summary["median"]) == (3, 2)
    assert summary["interval"] == pytest.approx([3 - margin, 3 + margin], abs=1e-3)
    assert summarise([4])["interval"] is None


def test_jobs_are_spread_over_processes_and_come_back_in_order():
    results = spread(lambda job: (job * job, os.getpid()), range(9), World(), processes=3)
    assert [square for square, _ in results] == [job * job for job in range(9)]
    assert results[0][1] == os.getpid()


def with_a_helper(folder, work):
    """Make job 0 last until job 1 has begun, which only a helper can then have taken."""

    def paired(job):
        (folder / f"begun-{job}").touch()
        while not (folder / "begun-1").exists():
            time.sleep(0.01)
        return work(job)

    return paired


@pytest.mark.parametrize(
    ("fault", "message"), [(lambda: planrl.Network(0, 0, 0), "zero"), (lambda: os._exit(0), "died")]
)
def test_an_error_in_a_helper_process_comes_back(tmp_path, fault, message):
    with pytest.raises(planrl.PlanrlError, match=message):
        spread(with_a_helper(tmp_path, lambda job: job and fault()), range(2), World(), processes=2)


def test_a_helper_has_its_own_random_numbers_and_writes_a_shared_file_once(tmp_path):
    def work(job):
        log.write(f"{job}\n")
        return np.random.random()  # noqa: NPY002

    with (tmp_path / "log").open("a") as log:
        log.write("before\n")
        assert len(set(spread(with_a_helper(tmp_path, work), range(2), World(), processes=2))) == 2
    assert sorted((tmp_path / "log").read_text().split()) == ["0", "1", "before"]


def test_a_pool_keeps_its_helper_until_it_is_dropped(tmp_path_factory):
    pool, helpers = Pool(), set()
    for _ in range(2):
        work = with_a_helper(tmp_path_factory.mktemp("jobs"), lambda job: os.getpid())
        helpers.add(pool.spread(work, range(2), World(), processes=2)[1])
    del pool
    (helper,) = helpers
    with pytest.raises(ProcessLookupError):
        os.kill(helper, 0)


def counting_study(needs, **fields):
    """Run number i succeeds once it has `needs[i]` steps."""
    study = Study(lambda seed, rank: car(seed)(rank), None, LearningBudget(20_000), runs=len(needs))
    by_seed = {study.seed_of(run): need for run, need in enumerate(needs)}
    return study.changed(score=lambda agent, seed: {"spare": agent.steps - by_seed[seed]}, **fields)


def test_the_search_finds_the_median_need_and_the_sign_tests_interval():
    needs = np.random.default_rng(0).permutation(np.arange(500, 1550, 50)).tolist()
    found = least_budget(counting_study(needs), 0, SERIAL)
    assert 1000 <= found.budget <= 1045
    assert len(found.trial.scores) == 21
    # Of 21 runs, 5 or fewer and 16 or more are significant.
    assert 500 <= found.low < 750
    assert 1250 <= found.high <= 1500


def test_the_search_goes_below_its_first_guess_and_works_in_seconds():
    assert least_budget(counting_study([3]), 0, SERIAL).budget == 3
    timed = counting_study([1000], budget=LearningBudget(seconds=0.1), network="infiniband")
    assert least_budget(timed, 0, SERIAL).budget == pytest.approx(1.025e-3, rel=0.03)


def test_an_unreachable_target_is_reported():
    with pytest.raises(planrl.LimitError, match="20,000 steps, the median run scored -5"):
        least_budget(counting_study([20_005]), 0, SERIAL)


def test_a_diverged_run_misses_the_target():
    wild = {"agents": 16, "combination": "sum", "period": 200, "message_size": 1000}
    with pytest.raises(planrl.LimitError, match="the median run diverged"):
        least_budget(counting_study([19_000], **wild), 0, SERIAL)


def test_a_probe_fills_the_curve_and_disturbs_nothing():
    study = counting_study([0], budget=LearningBudget(1000), agents=2).changed(
        score=lambda agent, seed: {"sum": agent.knowledge()[0].weights.sum()}
    )

    def probe(agent):
        planrl.evaluate(agent, episodes=1)
        return agent.steps

    plain, probed = (SERIAL.run(each).runs[0] for each in (study, study.changed(probe=probe)))
    assert probed.curve == list(range(0, 1001, 10))
    assert probed.scores == plain.scores


def test_the_curve_of_episode_lengths_by_hand():
    def make(seed, rank):
        return planrl.QLearning(gymnasium.make("Taxi-v4", max_episode_steps=3), seed, rank=rank)

    study = Study(make, lambda agent, seed: {"": 0}, LearningBudget(200), curve=EPISODE_LENGTH)
    assert SERIAL.run(study).runs[0].curve == [None, None] + [3.0] * 99


def test_a_sweep_resumes_without_measuring_a_cell_twice(tmp_path, monkeypatch):
    base = {"domain": "mountain-car", "steps": 500}
    panel = Panel("time", "learn_seconds", base, {"a": {}, "twin": {}}, "agents", (1, 2, 3))
    measured, study_of = [], measurements.study_of

    def interrupted_once(settings):
        measured.append(settings["agents"])
        if measured == [1, 2]:
            raise KeyboardInterrupt
        return study_of(settings)

    monkeypatch.setattr(measurements, "study_of", interrupted_once)
    sweep, arguments = Sweep(Folder(tmp_path), quick=True), ([Experiment("", [panel])], World(), 1)
    with pytest.raises(KeyboardInterrupt):
        sweep.measure(*arguments)
    with (tmp_path / "runs.jsonl").open("a") as journal:
        journal.write('\n{"format": 1, "name": "torn')
    lines = sweep.lines(panel, sweep.measure(*arguments))
    assert measured == [1, 2, 2, 3]
    assert [cell["agents"] for cell in lines["twin"]["cells"]] == [1, 2, 3]


@pytest.mark.parametrize("quick", [False, True])
def test_every_declared_cell_makes_sense(quick, tmp_path):
    sweep = Sweep(Folder(tmp_path), quick)
    panels = [panel for experiment in EXPERIMENTS.values() for panel in experiment.panels]
    for work, settings in (cell for panel in panels for cell in sweep._cells(panel)):
        if work is measurements.play:
            assert vars(BanditExperiment(**settings)).items() >= settings.items()
            continue
        plain = {k: v for k, v in settings.items() if k not in ("target", "precision")}
        study = measurements.study_of(plain)
        of_group = {name: value for name, value in plain.items() if hasattr(GroupConfig, name)}
        assert vars(study.group).items() >= of_group.items()
        assert bool(study.budget.seconds) == plain.get("timed", False)


def test_the_share_on_target_counts_every_run():
    settings = {"domain": "mountain-car", "runs": 8, "seed": 0}
    short, long = (measurements.attempt({**settings, "steps": steps}) for steps in (50, 60_000))
    assert (short["share"], short["low"]) == (0, pytest.approx(0))
    assert long["share"] == sum(length <= 130 for length in long["scores"]) / 8 > 0.5


@pytest.mark.parametrize(("hits", "runs"), [(0, 8), (3, 10), (57, 100), (20, 20)])
def test_wilsons_interval_ends_where_the_score_test_would_reject(hits, runs):
    low, high = wilson_interval(hits, runs)
    assert low < high
    for share in (low, high):
        variance = share * (1 - share) / runs
        assert (hits / runs - share) ** 2 == pytest.approx(1.96**2 * variance, rel=1e-3, abs=1e-12)


def test_a_journal_line_that_was_changed_counts_as_not_done(tmp_path):
    folder = Folder(tmp_path)
    folder.record("first", {"seconds": 1.5, "curve": (0.1, None)})
    folder.record("second", {"seconds": 2.5})
    journal = tmp_path / "runs.jsonl"
    journal.write_text(journal.read_text().replace("2.5", '"n/a"'))
    assert folder.finished() == {"first": {"seconds": 1.5, "curve": [0.1, None]}}
