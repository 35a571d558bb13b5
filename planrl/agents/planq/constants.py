"""Every constant that steers the default learner. `benchmarks/planq_ablation.py` varies each."""

from planrl.jit import Struct

DEFAULTS: dict[str, float] = {
    # A step with no penalty costs this share of a typical penalty. At 0, nothing would hurry.
    "cost_floor": 0.01,
    # An attempt explores for this many steps, so that the later operators get their turn.
    "patience": 50,
    # The best known way has failed once it takes this many times its expected steps.
    "overrun": 5.0,
    # The best known way is put to the test after this many failed trials in a row.
    "failed_trials": 5,
    # Where chance has never shown itself, this many tries of an action are imagined to succeed.
    "surprise_prior": 1e-4,
    # A try is worth making if it may save this many steps, over the mean tries to the power 1.5.
    "least_gain": 0.02,
    # Each further try in a row counts for this share of the one before it.
    "gain_decay": 0.8,
    # An operator's cost is lowered as if this many free attempts, times log(attempts), were made.
    "optimism": 3.0,
    # Each step pays for this many backups or search nodes, so that no task makes steps slow.
    "work_per_step": 128,
    # One search visits this many nodes at most.
    "most_work": 1 << 19,
    # Plans of up to this many operators are searched for a cheaper one.
    "longest_plan": 16,
    # Costs that differ by less than this many steps are equal.
    "tolerance": 1e-3,
}


class Constants(Struct):
    """`DEFAULTS` as kernels read them, so that changing one compiles nothing."""

    cost_floor: float
    patience: int
    overrun: float
    failed_trials: int
    surprise_prior: float
    least_gain: float
    gain_decay: float
    optimism: float
    work_per_step: int
    most_work: int
    longest_plan: int
    tolerance: float

    def __init__(self) -> None:
        super().__init__(**DEFAULTS)
