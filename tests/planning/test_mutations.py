"""However a valid file is damaged, the outcome is a plan, "unsolvable" or a located error."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

import planrl
from tests.planning import random_tasks
from tests.planning.helpers import CANAL, TRIP, blocks, texts, tiny

TOLLS = texts(
    CANAL.replace(
        "(:action", "(:functions (toll ?a - (either quay boat)) - number)\n(:action"
    ).replace("(moored ?b)", "(moored ?b) (increase (total-cost) (/ 6 (toll ?b)))"),
    TRIP.replace(
        "(:init", "(:metric minimize (total-cost))\n(:init (= (toll q2) 2) (= (toll q3) 3)"
    ),
)
TANKS = tiny(
    """(:predicates (pipe ?a ?b) (wet ?a) (fed ?a)) (:functions (level ?a) (flow) (spent))
    (:derived (wet ?a) (> (level ?a) 0))
    (:derived (fed ?b) (exists (?a) (and (pipe ?a ?b) (or (wet ?a) (fed ?a)))))
    (:action fill :parameters (?a) :precondition (and (not (fed ?a)) (< (level ?a) 2))
      :effect (and (increase (level ?a) (/ (flow) 2)) (increase (spent) 1)))
    (:action drain :effect (forall (?a) (when (wet ?a) (assign (level ?a) 0))))""",
    """(:objects a b) (:init (pipe a b) (= (level a) 1) (= (level b) 0) (= (flow) 1) (= (spent) 0))
    (:goal (and (fed b) (= (* 2 (level b)) 3))) (:metric minimize (+ (spent) (total-time)))""",
)
SEEDS = [TANKS, texts(CANAL, TRIP), TOLLS, blocks(3), random_tasks.lifted(3, depth=2).texts()]
STRANGERS = ["(", ")", "()", "-", "?", "?x", "0", "-1", "1e999", ";", "=", "not", "and", "either"]


def extent(tokens, start):
    """Return where the word or the whole list at `start` ends."""
    depth = 0
    for end in range(start, len(tokens)):
        depth += (tokens[end] == "(") - (tokens[end] == ")")
        if depth <= 0:
            return end + 1
    return len(tokens)


@st.composite
def mutants(draw):
    files = list(draw(st.sampled_from(SEEDS)))
    which = draw(st.integers(0, 1))
    tokens = re.findall(r"[()\n]|[^\s()]+", files[which].content)
    for _ in range(draw(st.integers(1, 2))):
        if not tokens:
            break
        start, source = (draw(st.sampled_from(range(len(tokens)))) for _ in range(2))
        end = draw(st.sampled_from([start, start + 1, extent(tokens, start)]))
        tokens[start:end] = draw(
            st.sampled_from([[], tokens[source : extent(tokens, source)]])
            | st.lists(st.sampled_from(STRANGERS) | st.text(max_size=3), min_size=1, max_size=1)
        )
    files[which] = files[which]._replace(content=" ".join(tokens))
    return files


def outcome(files, **options):
    try:
        return planrl.plan(*files, memory_limit=20, **options)
    except (planrl.LimitError, planrl.InputError, planrl.UnsolvableError) as error:
        return error


@settings(max_examples=1500)
@given(mutants())
def test_a_mutant_gives_a_plan_a_proof_or_a_located_error(files):
    result = outcome(files)
    if isinstance(result, planrl.InputError):
        name, line = re.match(r"(\w+\.pddl):(\d+): \w", str(result)).groups()
        assert 1 <= int(line) <= len(dict(files)[name].splitlines()) + 1
    elif not isinstance(result, planrl.LimitError):
        assert type(outcome(files, optimal=True)) is type(result)
