"""Groups in one process: on the simulated transport and on threads."""

import itertools
import math
import time
import types

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.agents.bandit import BanditAgent
from planrl.agents.base import Agent
from planrl.agents.knowledge import Estimates
from planrl.agents.tasks import TASKS
from planrl.domains.bandit import Bandits
from planrl.parallel import protocols
from planrl.parallel.calibration import Calibration
from planrl.parallel.endpoint import Message, pack_all, unpack_all
from planrl.parallel.settings import ALL_REDUCE_METHODS, METHODS, GroupConfig, LearningBudget
from planrl.parallel.threads import ThreadTransport
from planrl.parallel.topology import tree_route
from planrl.parallel.tuning import Costs, tune
from planrl.parallel.worker_group import WorkerGroup
from tests.parallel.helpers import car, change, weights

SYNCHRONOUS = [*ALL_REDUCE_METHODS, "selective"]


class Scribe(Agent):
    """Writes a key of its own at every step, and notes when it first sees the others'."""

    def __init__(self, rank):
        super().__init__(TASKS["pole"].env(), 0, rank)
        self.table, self.seen = Estimates(), {}

    def advance(self, steps, total):
        for _ in range(steps):
            self.simulator.steps += 1
            change(self.table, 10**6 * self.rank + self.steps, 1.0)

    def knowledge(self):
        return (self.table,)

    def on_merged(self):
        for key in weights(self):
            self.seen.setdefault(divmod(key, 10**6), self.steps)

    act = play = None


def bandits(rank):
    return BanditAgent(Bandits(arms=3, count=5), seed=0, rank=rank)


def test_one_agent_is_the_plain_learner():
    assert weights(planrl.train_group(car(), 3000).agent) == weights(car()(0).learn(3000))


@pytest.mark.parametrize("method", ["mean", "visit-count"])
def test_a_merge_agrees_with_dense_numpy(method):
    def make(rank):
        return planrl.QLearning(gymnasium.make("Taxi-v4"), seed=1, rank=rank)

    agents = [make(rank) for rank in range(3)]
    tables = [agent.knowledge()[0] for agent in agents]
    for agent in agents:
        agent.learn(100, total=250)
    counts = np.array([table.visits for table in tables])
    counts = np.where(counts.any(axis=0) & (method == "visit-count"), counts, 1)
    expected = np.average([table.weights for table in tables], axis=0, weights=counts)

    workers = WorkerGroup(make, GroupConfig(3, method, period=100), LearningBudget(250))
    workers.start()
    workers.run(lambda: all(worker.protocol.exchanges for worker in workers.workers))
    assert expected.any()
    np.testing.assert_allclose(workers.workers[0].trackers[0].shared(), expected, atol=1e-12)


@pytest.mark.parametrize("method", SYNCHRONOUS)
@pytest.mark.parametrize("topology", ["direct", "tree"])
def test_threads_give_the_simulated_weights(method, topology):
    settings = {"agents": 5, "method": method, "period": 300, "message_size": 50}
    simulated, threads = (
        planrl.train_group(car(), 2000, transport=transport, topology=topology, **settings)
        for transport in ("simulated", "threads")
    )
    assert list(map(weights, simulated.agents)) == list(map(weights, threads.agents))
    if method in ("min", "mean", "visit-count"):
        assert weights(simulated.agents[0]) == weights(simulated.agents[4])


@pytest.mark.parametrize("method", ["visit-count", "selective", "async", "abs-async"])
def test_sixteen_agents_learn_where_one_cannot(method):
    task, env = TASKS["grid-low"], TASKS["grid-low"].env()

    def median_length(agents):
        lengths = []
        for seed in range(5):
            training = planrl.train_group(
                lambda rank, seed=seed: task.agent(seed, rank, env),
                90_000,
                agents=agents,
                method=method,
                period=2000,
                message_size=256,
            )
            lengths.append(planrl.evaluate(training.agent, episodes=1).mean_length)
        return np.median(lengths)

    assert median_length(16) < 400
    assert median_length(1) > 1000


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"auto", "best-of", "min", "max"}))
@pytest.mark.parametrize("transport", ["simulated", "threads"])
@pytest.mark.parametrize("agents", [2, 19])
def test_every_tally_reaches_every_agent_once(method, transport, agents):
    training = planrl.train_group(
        bandits, 103, agents=agents, method=method, transport=transport, period=10, message_size=99
    )
    everything = sum(agent.tallies.own for agent in training.agents)
    assert everything[:, 0].sum() == 103 * agents
    for agent in training.agents:
        np.testing.assert_allclose(agent.tallies.own + agent.tallies.others, everything, atol=1e-9)


@pytest.mark.parametrize("method", ["max", "visit-count", "selective", "async", "abs-async"])
def test_tables_that_grow_agree_by_key(method):
    training = planrl.train_group(Scribe, 700, agents=3, method=method, period=100)
    expected = {10**6 * rank + step: 1.0 for rank in range(3) for step in range(1, 501)}
    assert all(weights(agent).items() >= expected.items() for agent in training.agents)


@pytest.mark.parametrize("method", ["selective", "async"])
def test_no_selected_weights_arrive_once_learning_is_over(method):
    training = planrl.train_group(car(), 1000, agents=2, method=method, period=5000)
    assert weights(training.agent) == weights(car()(0).learn(1000))


def test_the_last_merge_of_a_timed_run_brings_no_selected_weights():
    workers = WorkerGroup(
        Scribe, GroupConfig(2, "selective", period=10, message_size=99), LearningBudget(100)
    )
    workers.start()
    workers.workers[1].step_budget.total = 25  # as when its clock runs out first
    workers.run(lambda: False)
    heard = [key for key, weight in weights(workers.agents[1]).items() if weight and key < 10**6]
    assert sorted(heard) == list(range(1, 21))


def test_a_break_for_scoring_is_off_every_agents_clock(monkeypatch):
    clock = [1.0]

    def sleep(seconds):
        clock[0] += seconds

    fake_time = types.SimpleNamespace(perf_counter=lambda: clock[0], sleep=sleep)
    monkeypatch.setattr("planrl.parallel.endpoint.time", fake_time)
    scoring, waiting = ThreadTransport(2).endpoints
    with waiting.stopwatch.set_running(True):
        with scoring.stopwatch.set_running(True), scoring.taking_break():
            sleep(2)  # the other agent learns
            waiting.note_turn(awaited=1)
            sleep(3)
        waiting.share_breaks()
    # It had waited for 3 of the 5 seconds, and stands still for 2 more.
    assert (scoring.now(), waiting.now(), clock[0]) == (0, 2, 1 + 5 + 2)


def test_a_time_budget_too_short_for_useful_exchanges_is_spent_alone():
    short, long = (
        planrl.train_group(car(), seconds=seconds, agents=16, network="ethernet")
        for seconds in (0.05, 0.3)
    )
    assert short.communication_share < 0.1
    assert long.group.period < long.steps / 5


@pytest.mark.parametrize("schedule", ["uniform", "staggered", "exponential"])
def test_no_broadcast_comes_from_the_future(schedule):
    training = planrl.train_group(
        Scribe, 400, agents=4, method="async", period=40, schedule=schedule
    )
    for agent in training.agents:
        assert all(seen >= written for (_, written), seen in agent.seen.items())


@pytest.mark.parametrize(
    ("schedule", "first"), [("uniform", [40] * 4), ("staggered", [10, 20, 30, 40])]
)
def test_fixed_schedules(schedule, first):
    workers = WorkerGroup(
        Scribe, GroupConfig(4, "async", period=40, schedule=schedule), LearningBudget(400)
    )
    workers.start()
    assert [worker.protocol.due for worker in workers.workers] == first


def test_the_exponential_schedule_has_the_period_as_its_mean():
    workers = WorkerGroup(
        car(), GroupConfig(2, "async", period=50, schedule="exponential"), LearningBudget(20_000)
    )
    workers.start()
    dues = set()
    workers.run(lambda: dues.add(workers.workers[0].protocol.due))
    gaps = np.diff(sorted(dues))
    assert (gaps.mean(), gaps.std()) == pytest.approx((50, 50), rel=0.2)


def test_the_virtual_clock_by_hand():
    network = planrl.Network(step_seconds=1.0, latency_seconds=7.0, bytes_per_second=8.0)
    training = planrl.train_group(Scribe, 10, agents=2, method="mean", period=10, network=network)
    words = 3 + 2 + 10 * 2
    entries = 10 + 20 + 20  # ranked, folded, adopted
    assert training.seconds == pytest.approx(10 + 7 + words + entries * network.entry_seconds)
    assert training.communication_share == pytest.approx(1 - 10 / training.seconds)


def test_latency_makes_broadcasts_late():
    def first_news(latency):
        network = planrl.Network(1.0, latency, 1e9)
        settings = {"method": "async", "period": 100, "message_size": 200, "network": network}
        return planrl.train_group(Scribe, 400, agents=2, **settings).agents[1].seen[0, 1]

    # Agent 0 speaks at step 50, and agent 1 listens at least once a period.
    assert 50 <= first_news(1.0) <= 100 < first_news(60.0) <= 200


@pytest.mark.parametrize("agents", [*range(2, 20), 255, 256, 257])
def test_no_agent_on_the_tree_handles_more_than_log_n_messages(agents):
    routes = [tree_route(rank, agents) for rank in range(agents)]
    sent = [(r, to) for r, route in enumerate(routes) for stage in route for to in stage.recipients]
    heard = [(by, r) for r, route in enumerate(routes) for stage in route for by in stage.senders]
    assert sorted(sent) == sorted(heard)
    assert len(sent) == 2 * (agents - 1)
    busiest = max(sum(rank in pair for pair in sent) for rank in range(agents))
    assert busiest <= 2 * math.ceil(math.log2(agents))


def test_the_tree_beats_broadcast_in_a_large_group_and_is_chosen_there():
    settings = {"agents": 64, "period": 200, "message_size": 32, "network": "ethernet"}
    direct, chosen = (
        planrl.train_group(car(), 400, topology=topology, **settings)
        for topology in ("direct", "auto")
    )
    assert (chosen.group.method, chosen.group.topology) == ("selective", "tree")
    assert chosen.seconds < direct.seconds


def test_a_message_on_the_tree_does_not_grow_with_the_group():
    training = planrl.train_group(Scribe, 3, agents=40, period=2, message_size=2)
    assert len(weights(training.agents[-1])) == 3 + 2 * protocols.TREE_WIDTH


@pytest.mark.parametrize("method", ["best-of", "visit-count", "selective", "async"])
def test_a_timed_run_spends_its_simulated_budget_and_its_rates(method):
    workers = WorkerGroup(
        car(), GroupConfig(4, method, network="ethernet"), LearningBudget(seconds=0.3)
    )
    workers.start()
    workers.run(lambda: False)
    steps, seconds, share = workers.timing()
    assert seconds == pytest.approx(0.3, rel=0.05)
    assert steps == pytest.approx(seconds * (1 - share) / 3e-6, rel=0.01)
    assert all(worker.agent.rule.decay < 0.05 for worker in workers.workers)


@pytest.mark.parametrize("method", ["selective", "async"])
def test_a_timed_run_on_threads_ends(method):
    training = planrl.train_group(car(), seconds=0.05, agents=3, method=method)
    assert training.group.transport == "threads"
    assert training.steps > 0


@pytest.mark.parametrize("where", [{"transport": "threads"}, {"network": "ethernet"}])
def test_the_reported_period_and_message_size_repeat_a_run(where):
    tuned = planrl.train_group(car(), 50_000, agents=2, method="selective", **where)
    chosen = {name: getattr(tuned.group, name) for name in ("method", "period", "message_size")}
    assert weights(planrl.train_group(car(), 50_000, agents=2, **chosen).agent) == weights(
        tuned.agent
    )


def test_across_machines_the_cost_of_a_message_is_measured(monkeypatch):
    workers = WorkerGroup(car(), GroupConfig(2, transport="threads"), LearningBudget(1000))
    kind = type(workers.transport.endpoints[0])
    send = kind.send
    monkeypatch.setattr(kind, "send", lambda *arguments: (time.sleep(0.005), send(*arguments)))
    sides = [Calibration(worker, workers.group, on_one_machine=False) for worker in workers.workers]
    workers.transport.run([side.take_turn for side in sides], lambda: False)
    assert sides[0].costs == sides[1].costs
    assert sides[0].costs.message_seconds >= 0.005


def test_a_slower_network_gets_a_longer_period():
    slow, quick = (
        planrl.train_group(car(), 20_000, agents=4, network=planrl.Network(1e-6, latency, 1e9))
        for latency in (1e-3, 1e-6)
    )
    assert slow.group.period > 4 * quick.group.period


def test_the_period_follows_the_root_of_cost_times_budget():
    def period(message_seconds, budget):
        costs = Costs(1e-6, message_seconds, 0.0, weights_per_step=1, steps_taken=2)
        return tune(GroupConfig(2, "async", topology="direct"), budget, costs, 100).period

    usual = period(500e-6, LearningBudget(seconds=0.125))
    assert period(2000e-6, LearningBudget(seconds=0.125)) == pytest.approx(2 * usual, rel=0.1)
    assert period(500e-6, LearningBudget(seconds=1.125)) == pytest.approx(3 * usual, rel=0.1)
    # Whoever gives a budget in steps waits for every exchange, but must still get several.
    assert usual < period(500e-6, LearningBudget(125_000)) < 125_000 / 5


def test_best_of_shares_nothing_and_returns_the_best():
    training = planrl.train_group(
        car(), 2000, agents=3, method="best-of", judge=lambda agent: agent.rank == 2
    )
    assert weights(training.agent) == weights(car()(2).learn(2000))


@pytest.mark.parametrize(
    "settings", [{"combination": "sum"}, {"method": "async", "update": "add"}], ids=str
)
def test_overshoot_that_diverges_is_an_error(settings):
    with pytest.raises(planrl.InputError, match="diverged"):
        planrl.train_group(car(), 20_000, agents=16, period=200, message_size=1000, **settings)


@pytest.mark.parametrize("method", ["visit-count", "async"])
def test_an_exception_on_one_thread_ends_the_run(method):
    class Faulty(Scribe):
        def advance(self, steps, total):
            if self.rank == 1 and self.steps > 20:
                raise ZeroDivisionError
            super().advance(steps, total)

    with pytest.raises(ZeroDivisionError):
        planrl.train_group(Faulty, 500, agents=3, method=method, transport="threads", period=10)


@pytest.mark.parametrize("method", ["visit-count", "async"])
def test_an_exchange_holds_the_agents_lock(method):
    held = []

    class Watchful(Scribe):
        def on_merged(self):
            held.append(bool(self.fair_lock.claims))

    workers = WorkerGroup(Watchful, GroupConfig(2, method, period=10), LearningBudget(50))
    workers.start()
    held.clear()
    workers.run(lambda: False)
    assert held
    assert all(held)


def test_python_environments_learn_on_threads():
    def make(rank):
        return planrl.QLearning(gymnasium.make("FrozenLake-v1", is_slippery=False), 0, rank=rank)

    training = planrl.train_group(make, 6000, agents=2, transport="threads", period=500)
    assert planrl.evaluate(training.agent, episodes=1).mean_return == 1


SHARED = gymnasium.make("Taxi-v4")


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (lambda rank: car(seed=rank)(rank), {}, "agent 0 has seed 0 and agent 1 has 1"),
        (lambda rank: car()(0), {}, "agent 1 of the group was made with rank=0"),
        (lambda rank: car()(rank).learn(50), {}, "starting weights"),
        (lambda rank: planrl.QLearning(SHARED, 0, rank=rank), {}, "cannot share an environment"),
        (bandits, {"method": "min"}, "can only be added"),
        (car(), {"method": "gossip"}, "method must be one of"),
        (car(), {"method": "mean", "update": "add"}, "option of async, not of mean"),
        (car(), {"period": 0}, "period must be"),
        (car(), {"seconds": 1}, "not both"),
        (car(), {"network": "ethernet", "transport": "threads"}, "needs the simulated"),
        (car(), {"method": "async", "topology": "tree"}, "broadcasts directly"),
    ],
)
def test_a_group_that_cannot_work_is_refused(make, settings, message):
    with pytest.raises(planrl.InputError, match=message):
        planrl.train_group(make, 10, agents=2, **settings)


def test_packing_keeps_every_bit():
    keys = np.array([[-1, 2**63 - 1], [0x7FF0000000000001, 5]]).view(np.float64)
    messages = [Message(3, True, [keys, np.zeros((0, 4))]), Message(0, False, [])]
    for sent, received in zip(messages, unpack_all(pack_all(messages)), strict=True):
        assert sent[:2] == received[:2]
        for one, other in itertools.zip_longest(sent.parts, received.parts):
            assert (one.shape, one.tobytes()) == (other.shape, other.tobytes())
