"""A task's numbers as arrays of floats, scaled so that arithmetic on them is exact where it can be.

A variable is stored as its value times a common `unit`, which makes all initial values and constant
changes whole. Each linear form is multiplied out likewise. Floats add and multiply whole numbers
below 2**53 without error, so 0.1 + 0.2 is 0.3. NaN stands for no value.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from planrl.jit import Bools, Floats, Int32s, Struct
from planrl.planning.pddl.arithmetic import Linear
from planrl.planning.pddl.model import Atom, Number
from planrl.planning.task import SURCHARGE, Extension, Task, row_starts

EXACT_BELOW = 2.0**53
# A larger factor would leave the numbers themselves too little room.
_MAX_FACTOR = 2**40
LARGEST = 10**300


class Forms(Struct):
    """Form i is (constants[i] + the sum of its weights times its variables) / divisors[i]."""

    starts: Int32s
    variables: Int32s
    weights: Floats
    constants: Floats
    divisors: Floats

    def __init__(self, forms: Sequence[Linear], ids: dict[Atom, int], unit: int) -> None:
        divisors = [
            common_denominator([*weights.values(), constant * unit]) for weights, constant in forms
        ]
        weights = [
            w * by for form, by in zip(forms, divisors, strict=True) for w in form.weights.values()
        ]
        constants = [form.constant * unit * by for form, by in zip(forms, divisors, strict=True)]
        super().__init__(
            starts=np.cumsum([0, *(len(form.weights) for form in forms)]),
            variables=[ids[variable] for form in forms for variable in form.weights],
            weights=_floats(weights),
            constants=_floats(constants),
            divisors=divisors,
        )
        self.is_exact = _are_exact(weights + constants)


class Numbers(Struct):
    """Inequality i is the atom `atoms[i]`, and compares form i of `margins` with 0.

    The changes of row r are `change_starts[r]` up to the next start. Change i adds form i of
    `amounts` to variable `targets[i]`, or `assigns` it, at `prices[i]` for each unit. Variable
    `unstored`, if not -1, stays at 0. A search starts from the values in `initial`, and sets
    `rounded` once its arithmetic is not exact.
    """

    initial: Floats
    atoms: Int32s
    strict: Bools
    margins: Forms
    change_starts: Int32s
    targets: Int32s
    assigns: Bools
    amounts: Forms
    prices: Floats
    unstored: int
    unit: float
    starts_rounded: bool
    rounded: bool

    def __init__(self, extension: Extension, cost_unit: int = 1) -> None:
        ids = {variable: index for index, variable in enumerate(extension.variables)}
        changes = sorted(extension.changes, key=lambda change: change.row)
        given = {ids[v]: extension.values[v] for v in ids if v in extension.values}
        unit = _unit(extension)
        scaled = [value * unit for value in given.values()]
        initial = np.full(len(ids), np.nan)
        initial[list(given)] = _floats(scaled)
        inequalities = extension.inequalities.values()
        margins = Forms([inequality.margin for inequality in inequalities], ids, unit)
        amounts = Forms([change.amount for change in changes], ids, unit)
        rows = np.array([change.row for change in changes], np.int32)
        super().__init__(
            initial=initial if extension.start is None else extension.start,
            atoms=list(extension.inequalities),
            strict=[inequality.strict for inequality in inequalities],
            margins=margins,
            change_starts=row_starts(rows, len(extension.owners)),
            targets=[ids[change.variable] for change in changes],
            assigns=[change.assigns for change in changes],
            amounts=amounts,
            prices=_floats(
                change.price and Fraction(change.price * cost_unit, unit) for change in changes
            ),
            unstored=ids.get(SURCHARGE, -1),
            unit=unit,
            starts_rounded=not (_are_exact(scaled) and margins.is_exact and amounts.is_exact),
        )


def make_costs_whole(task: Task) -> None:
    """Scale the costs that searches read to whole numbers, so that their sums are exact too."""
    costs, extension = set(task.exact_costs), task.extension
    if extension and extension.has_prices:
        unit = _unit(extension)
        costs |= {Fraction(change.price, unit) for change in extension.changes}
    if (factor := common_denominator(costs)) != 1:
        task.strips.costs[:] = _floats(cost * factor for cost in task.exact_costs)
        task.cost_unit = factor


def exact_values(extension: Extension, scaled: Floats) -> dict[Atom, Number]:
    """Return the variables that have a value, given those of a state, which are times the unit."""
    unit, named = _unit(extension), zip(extension.variables, scaled.tolist(), strict=True)
    return {name: Fraction(value) / unit for name, value in named if math.isfinite(value)}


def _unit(extension: Extension) -> int:
    values = [extension.values.get(variable, 0) for variable in extension.variables]
    return common_denominator([*values, *(change.amount.constant for change in extension.changes)])


def common_denominator(numbers: Iterable[Number]) -> int:
    """Return the least factor that makes the numbers whole, or 1 if that is too large."""
    factor = 1
    for number in numbers:
        if (factor := math.lcm(factor, number.denominator)) > _MAX_FACTOR:
            return 1
    return factor


def nearest_float(number: Number) -> float:
    return float(max(-LARGEST, min(number, LARGEST)))


def _floats(numbers: Iterable[Number]) -> list[float]:
    return list(map(nearest_float, numbers))


def _are_exact(numbers: Iterable[Number]) -> bool:
    return all(
        number.denominator == 1 and abs(number.numerator) < EXACT_BELOW for number in numbers
    )
