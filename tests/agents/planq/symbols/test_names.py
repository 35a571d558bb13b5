import pytest

from planrl.agents.planq.symbols.single_valued import single_valued_predicates
from tests.agents.planq.ground_tasks import region_grid, towns, written

TAKE = "(:action take :parameters (?t) :effect (has ?t))"


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        (["(at ?b) (not (at ?a))"], {"at": 1}),
        (["(in ?c ?b) (not (in ?c ?a))"], {"in": 2}),
        (["(in ?b ?c) (not (in ?a ?c))"], {"in": 1}),
        (["(in ?b ?c) (not (in ?c ?a))"], {}),
        (["(at ?b)"], {}),
        (["(at ?b) (not (at ?a))", "(at ?c)"], {}),
        (["(at ?c)", "(at ?b) (not (at ?a))"], {}),
        (["(in ?c ?b) (not (in ?c ?a))", "(in ?b ?c) (not (in ?a ?c))"], {}),
    ],
)
def test_a_predicate_is_single_valued_if_every_schema_replaces_the_same_argument(effects, expected):
    actions = " ".join(
        f"(:action o{n} :parameters (?a ?b ?c) :effect (and {effect}))"
        for n, effect in enumerate(effects)
    )
    task = written("(at ?a) (in ?a ?b)", actions, ["at u", "in u u"], "(at v)", "u v")
    assert single_valued_predicates(task.operators.problem) == expected


def test_all_steps_in_one_direction_share_a_name():
    task = region_grid()
    pairs = {(task.symbols.names.of(n), name.split()[0]) for n, name in enumerate(task.names)}
    assert len(task.names) == 12
    assert len(pairs) == len(dict(pairs)) == 4
    assert len({task.symbols.names.ground(n) for n in range(12)}) == 12


def test_a_name_keeps_the_arguments_that_the_state_does_not_decide():
    task = towns("sa sg ag", "(has ?t)", TAKE)
    name = {words: task.symbols.names.of(n) for n, words in enumerate(task.names)}
    assert name["walk s g"] == name["walk a g"] != name["walk s a"]
    assert name["take a"] != name["take g"]


def test_operators_that_apply_together_never_share_a_name():
    task = region_grid()
    names, steps = task.symbols.names, ["east n0 n1", "east n2 n3", "south n0 n1"]
    first, second, third = map(task.operator, steps)
    assert names.among([first, third]) == {first: names.of(first), third: names.of(third)}
    assert names.among([first, second, third]) == {
        first: names.ground(first),
        second: names.ground(second),
        third: names.of(third),
    }


def test_names_do_not_depend_on_how_operators_are_numbered():
    small, large = towns("sa sg"), towns("ab ba sa sb sg")
    assert small.operator("walk s g") != large.operator("walk s g")
    assert small.symbols.names.of(small.operator("walk s g")) == large.symbols.names.of(
        large.operator("walk s g")
    )


def test_operators_are_interchangeable_only_if_each_just_moves_one_variable_on():
    assert region_grid().symbols.names.are_interchangeable
    assert not towns("sa sg").symbols.names.are_interchangeable
    assert not towns("sa ag", "(has ?t)", TAKE).symbols.names.are_interchangeable
