"""All that a spatial skill has learned: its tallies, and the models that are fitted to them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from planrl.agents.knowledge import Tallies
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.skills.spatial.completion import (
    Completion,
    complete,
    offset_prior,
)
from planrl.agents.planq.skills.spatial.experience import MotionExperience
from planrl.agents.planq.skills.spatial.fitting import fit_motion
from planrl.agents.planq.skills.spatial.grid import WINDOW
from planrl.agents.planq.skills.spatial.motion import Motion
from planrl.agents.planq.skills.spatial.success import MOVED, SuccessModel
from planrl.jit import Floats, FloatTable, Ints, Struct

# A search's optimism says how far it counts on ways to succeed that have never been seen to work.
# A greedy policy has none, and a learner a little. Either takes the most if it finds no way.
NO_OPTIMISM, LOW_OPTIMISM, HIGH_OPTIMISM = range(3)
OPTIMISMS = 3
# By optimism: an untried way counts if it would take at most so many times the best way's tries.
_TRY_RATIOS = (1.0, 5.0, 50.0)
# The purpose of a search is schema * OPTIMISMS + optimism, or one of these.
EXPLORING, ARRIVING = -1, -2
# Columns of `spent`: the cost since the last success, the successes, the recent mean cost of one,
# and the usual cost, which is that mean with the cost since added to the next success.
SINCE_SUCCESS, SUCCESS_COUNT, MEAN_COST, USUAL_COST = range(4)


class SpatialModels(Struct):
    """Schemas go by their positions among the skill's own."""

    motion: MotionExperience
    successes: Tallies  # events as in `success`
    changes: Tallies  # an event is a schema, and its target's kinds before and after a success
    spent: FloatTable  # by schema

    def __init__(self, schema_count: int, actions: int) -> None:
        super().__init__(
            motion=MotionExperience(),
            successes=Tallies(MOVED + 1, 2),
            changes=Tallies(3),
            spent=np.tile([0.0, 0.0, 1.0, 1.0], (schema_count, 1)),
        )
        self.schema_count, self.actions = schema_count, actions
        self.pose_names: dict[int, str] = {}
        self.steps = self.map_changes = 0  # which tell how long a map lasts


@dataclass(frozen=True)
class Clearer:
    """How a schema clears cells. The arrays go by the rows of `Motion`."""

    kinds: dict[int, int]  # what each kind of target becomes
    actions: Ints  # the one that clears the cell at which the row aims, or -1
    discounts: Floats


class Models(Struct):
    """Each part is fitted when it is first needed, and again after `forget`."""

    motion: Motion
    version: int  # counts the changes

    def __init__(self, experience: SpatialModels, scale: CostScale) -> None:
        super().__init__()
        self.experience, self.scale = experience, scale
        self.dimensions, self._layout = 0, b""
        self._successes: dict[int, SuccessModel] = {}
        self._completions: dict[int, Completion] = {}
        self._known: dict[int, Completion] = {}
        self._clearers: dict[int, Clearer] | None = None
        self.fit_motion()

    def take_dimensions(self, dimensions: int) -> int:
        """Return those of all the maps, which are these if there has been none."""
        self.dimensions = self.dimensions or dimensions
        return self.dimensions

    def fit_motion(self, *poses: int) -> None:
        """Fit the motion to all experience, and give it these poses too."""
        experience = self.experience
        self.dimensions = experience.motion.dimensions() or self.dimensions
        self.motion, self.explanation = fit_motion(
            experience.motion, poses, experience.actions, self.scale
        )
        self._clearers, self.version = None, self.version + 1
        layout = self.motion.poses.tobytes() + self.motion.ahead.tobytes()
        if layout != self._layout:
            self._layout = layout
            self.forget(*range(experience.schema_count))

    def fit_the_rest(self) -> None:
        """Fit every part now, so that later experience changes nothing."""
        if self.dimensions:
            for schema in range(self.experience.schema_count):
                self.success(schema)
            self.clearers()

    def forget(self, *schemas: int) -> None:
        """Note that there is more to know of what completes these."""
        for schema in schemas:
            self._successes.pop(schema, None)
            self._known.pop(schema, None)
        self._completions = {
            p: kept for p, kept in self._completions.items() if p // OPTIMISMS in self._successes
        }
        self._clearers, self.version = None, self.version + 1

    def success(self, schema: int) -> SuccessModel:
        if schema not in self._successes:
            tallies, prior = self.experience.successes, offset_prior(self.dimensions)
            self._successes[schema] = SuccessModel(tallies, schema, self.motion, prior)
        return self._successes[schema]

    def completion(self, purpose: int) -> Completion:
        if purpose not in self._completions:
            self._completions[purpose] = self._complete(purpose)
        return self._completions[purpose]

    def known_completion(self, schema: int) -> Completion:
        """Return the chances under the schema's rules alone."""
        if schema not in self._known:
            model = self.success(schema)
            known = model.known.reshape(-1, WINDOW)
            self._known[schema] = Completion(known, known=known, tries_left=model.tries_left)
        return self._known[schema]

    def _complete(self, purpose: int) -> Completion:
        if purpose < 0:
            chances = np.zeros((len(self.motion.aims), WINDOW))
            chances[:, 0] = purpose == ARRIVING
            return Completion(chances)
        schema, optimism = divmod(purpose, OPTIMISMS)
        prior = offset_prior(self.dimensions)
        return complete(self.success(schema), self.motion.ahead, prior, _TRY_RATIOS[optimism])

    def clearers(self) -> dict[int, Clearer]:
        """Return by schema those whose targets mostly change their kind."""
        if self._clearers is None:
            tallies, rows = self.experience.changes, len(self.experience.changes)
            counts = (tallies.own + tallies.others)[:rows, 0].tolist()
            seen = Counter(
                dict(zip(map(tuple, tallies.events[:rows].tolist()), counts, strict=True))
            )
            usual = {(schema, kind): after for (schema, kind, after), _ in seen.most_common()[::-1]}
            changes: dict[int, dict[int, int]] = {}
            for (schema, kind), after in usual.items():
                if after != kind:
                    changes.setdefault(schema, {})[kind] = after
            self._clearers = {
                schema: self._clearer(schema, changes[schema]) for schema in sorted(changes)
            }
        return self._clearers

    def _clearer(self, schema: int, kinds: dict[int, int]) -> Clearer:
        motion = self.motion
        poses = np.arange(len(motion.aims)) // motion.actions
        in_place = motion.inert.reshape(-1, motion.actions)[poses]
        chances = self.success(schema).known[poses, :, motion.aims] * in_place
        best, step = chances.max(axis=1), np.exp(-motion.step_cost / motion.horizon)
        actions = np.where(best > 0, chances.argmax(axis=1), -1)
        return Clearer(kinds, actions, best * step / (1.0 - (1.0 - best) * step))
