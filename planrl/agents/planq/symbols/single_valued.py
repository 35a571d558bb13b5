"""Finds the predicates that act as variables, such as (at ?room), which holds for one room."""

from planrl.planning.pddl.model import Atom, Formula, Literal, Problem, Schema


def single_valued_predicates(problem: Problem) -> dict[str, int]:
    """Return the predicates with an argument that operators only ever replace, and its position."""
    replaced: dict[str, set[int]] = {}
    for schema in problem.schemas:
        for atom in _atoms(schema.effects, True):
            positions = _replaced_positions(schema, atom)
            replaced[atom[0]] = replaced.get(atom[0], positions) & positions
    return {predicate: max(positions) for predicate, positions in replaced.items() if positions}


def _replaced_positions(schema: Schema, added: Atom) -> set[int]:
    return {
        position
        for deleted in _atoms(schema.effects, False)
        for position in range(1, len(added))
        if deleted[:position] + deleted[position + 1 :] == added[:position] + added[position + 1 :]
    }


def _atoms(formulas: tuple[Formula, ...], positive: bool) -> list[Atom]:
    return [
        part.atom for part in formulas if isinstance(part, Literal) and part.positive == positive
    ]
