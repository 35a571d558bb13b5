import pytest

from tests.agents.planq.ground_tasks import RANDOM_PROBLEMS, first_states, random_task, towns
from tests.planning.random_tasks import holds


@pytest.mark.parametrize("kind", RANDOM_PROBLEMS)
def test_successors_and_the_goal_agree_with_an_interpreter(kind):
    compared = 0
    for seed in range(8):
        problem, task = random_task(kind, seed)
        for facts in first_states(problem, 6):
            expected = {
                " ".join(step): task.read(after)
                for step, (_, after) in problem.successors(facts).items()
                if after != facts
            }
            state = task.read(facts)
            found = task.graph.successors(state)
            assert dict(zip(task.named(found), found.values(), strict=True)) == expected
            assert task.graph.meets(state, task.goal) == holds(problem.goal, facts, {})
            compared += len(expected)
    assert compared >= 20


def test_steps_are_followed_only_while_they_apply():
    task = towns("sa ag")
    first, second = task.operator("walk s a"), task.operator("walk a g")
    assert task.graph.follow(task.start, []) == task.start
    assert task.graph.follow(task.start, [first, second]) == task.state("at g")
    assert task.graph.follow(task.start, [second, first]) is None


def test_an_operator_applied_out_of_turn_leaves_the_agent_in_one_place():
    task = towns("sa ag", "(lit)", "(:action light :effect (lit))")
    after = task.graph.apply(task.state("at s", "lit"), task.operator("walk a g"))
    assert after == task.state("at g", "lit")


def test_a_negated_goal_is_met_where_its_atom_is_absent():
    task = towns("sg", "(lit)", "(:action light :effect (lit))", "(and (at g) (not (lit)))")
    assert task.graph.meets(task.state("at g"), task.goal)
    assert not task.graph.meets(task.state("at g", "lit"), task.goal)
    assert not task.graph.meets(task.state("at s"), task.goal)
