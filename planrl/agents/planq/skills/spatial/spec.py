"""`planrl.Spatial`, by which a model asks for a spatial skill."""

from dataclasses import dataclass

from planrl.agents.planq.skills.interface import Context
from planrl.agents.planq.skills.spatial.scene import Scene, TargetsOf
from planrl.agents.planq.skills.spatial.skill import SpatialSkill
from planrl.agents.symbolic.model import SkillSpec
from planrl.errors import InputError


@dataclass(frozen=True)
class Spatial(SkillSpec):
    """An operator that is carried out on a map of cells, and so carries over to any other map.

    The skill learns what each action does among which kinds of cell, and what completes the
    operator near a target. Then it searches the present map. Operators with the same `scene`
    function share all that they learn of moving.

    Args:
        scene: `scene(observation)` gives `(cells, position, pose)`: an array of whole numbers in
            1 to 3 dimensions, the agent's index tuple in it, and a small hashable such as a
            heading, or None.
        targets: `targets(observation, args)` gives the index tuples of the cells on which the
            operator may act, or a boolean array shaped like `cells`. There may be none as yet.

    Raises:
        InputError: If either is no function. `learn` raises it if one returns something unfit.

    Example:
        leave = planrl.Spatial(
            lambda seen: (seen["map"], seen["agent"], None), lambda seen, args: seen["map"] == EXIT
        )
        model = planrl.SymbolicModel(domain, problem, label, abstraction={"leave": leave})
        print(planrl.PlanQ(env, model).learn(3_000).report().lessons)
    """

    scene: Scene
    targets: TargetsOf

    def __post_init__(self) -> None:
        for name, function in vars(self).items():
            if not callable(function):
                raise InputError(f"the {name} of a Spatial must be a function, found {function!r}")

    def shape(self) -> str:
        return "spatial"

    def shares_with(self, other: object) -> bool:
        return isinstance(other, Spatial) and other.scene == self.scene

    def build(self, name: str, context: Context) -> SpatialSkill:
        """Return the skill of every operator that has this scene."""
        assert context.observer.python
        model = context.observer.python.model
        targets = {
            name: spec.targets
            for name, spec in sorted(model.abstraction.items())
            if self.shares_with(spec) and name not in model.skills
        }
        return SpatialSkill(self.scene, targets, context)
