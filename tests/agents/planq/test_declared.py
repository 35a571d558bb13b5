import numpy as np
import pytest

from planrl.agents.archive import Arrays
from planrl.agents.planq.declared import DeclaredStruct, Field, axes_of
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.errors import InputError
from planrl.jit import Floats, Ints, IntTable
from tests.agents.planq.ground_tasks import towns


class Visits(DeclaredStruct):
    following: IntTable
    means: Floats
    scratch: Ints
    total: int

    FIELDS = {  # noqa: RUF012
        "following": Field("states", "actions", -1, least=-1, below="states"),
        "means": Field("actions", fill=0.5),
        "scratch": Field("states", is_saved=False),
        "total": Field(least=0, below=10),
    }


class Failures(DeclaredStruct):
    by_operator: Ints
    by_schema: Ints
    by_effect: Ints

    FIELDS = {  # noqa: RUF012
        "by_operator": Field("operators", fill=-1),
        "by_schema": Field("schemas"),
        "by_effect": Field("add_effects"),
    }


def visits(states=3):
    struct = Visits()
    struct.allocate({"states": states, "actions": 2})
    return struct


def test_growing_an_axis_keeps_its_rows_and_fills_the_new_ones():
    struct = visits(1)
    struct.following[0, 1] = 0
    struct.resize("states", 3)
    assert struct.following.tolist() == [[-1, 0], [-1, -1], [-1, -1]]
    assert (struct.scratch.tolist(), struct.means.tolist()) == ([0, 0, 0], [0.5, 0.5])


def test_the_used_rows_of_the_saved_fields_come_back():
    struct, loaded = visits(), visits(4)
    struct.following[:], struct.means[1], struct.scratch[:], struct.total = 1, 2.5, 7, 9
    loaded.load_state_dict(Arrays(struct.state_dict({"states": 2}), "file"), {"states": 2})
    assert loaded.following.tolist() == [[1, 1], [1, 1], [-1, -1], [-1, -1]]
    assert (loaded.means.tolist(), loaded.total, loaded.scratch.any()) == ([0.5, 2.5], 9, False)


def test_a_skipped_axis_need_not_fit():
    struct, loaded = visits(), visits(1)
    struct.total = 4
    loaded.load_state_dict(Arrays(struct.state_dict(), "file"), skipped=("states",))
    assert (loaded.following.tolist(), loaded.total) == ([[-1, -1]], 4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("following", np.full((2, 2), 2)),
        ("following", np.full((2, 2), -2)),
        ("following", np.zeros((3, 2), np.int64)),
        ("following", np.zeros((2, 2))),
        ("means", [0.0, np.nan]),
        ("total", 10),
        ("total", -1),
    ],
)
def test_a_value_that_a_kernel_could_not_trust_is_refused_by_name(name, value):
    saved = Arrays(visits().state_dict({"states": 2}), "file").updated({name: value})
    with pytest.raises(InputError, match=f"file is damaged: .*{name}"):
        visits().load_state_dict(saved, {"states": 2})


def test_rows_follow_their_operators_to_another_task():
    old, new = towns("sa sg"), towns("ag bg sg", "(lit)", "(:action light :effect (lit))")
    struct = Failures()
    struct.allocate(axes_of(old.operators))
    # Each operator adds one atom, so effects are numbered as operators are.
    struct.by_operator[:] = struct.by_effect[:] = [
        {"walk s a": 3, "walk s g": 4}[n] for n in old.names
    ]
    struct.by_schema[0] = 7
    struct.reground(Renumbering(old.operators, new.operators))
    assert struct.by_operator.tolist() == [4 if name == "walk s g" else -1 for name in new.names]
    assert struct.by_effect.tolist() == [4 if name == "walk s g" else 0 for name in new.names]
    assert dict(zip(new.operators.names, struct.by_schema, strict=True)) == {"walk": 7, "light": 0}
    assert struct.lengths["operators"] == 4
