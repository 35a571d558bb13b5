"""Each folder in cases/ is one kind of file that planners are known to refuse or misread."""

import pytest

import planrl
from planrl.planning import PLANNERS
from tests.planning.helpers import CASES


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_case_gives_its_expected_answer(name, planner):
    files = CASES / name / "domain.pddl", CASES / name / "problem.pddl"
    kind, _, detail = (CASES / name / "expect.txt").read_text().strip().partition(" ")
    if kind == "error":
        with pytest.raises(planrl.InputError, match=detail):
            planrl.plan(*files, planner=planner)
    else:
        assert len(planrl.plan(*files, planner=planner).steps) == int(detail)
