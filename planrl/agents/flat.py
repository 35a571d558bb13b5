"""What the two learners without a hierarchy, `QLearning` and `Sarsa`, have in common."""

from abc import abstractmethod
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.base import Agent
from planrl.agents.centring import Centring
from planrl.agents.choice import ActionQuery
from planrl.agents.discount import DEFAULT_GAMMA, Discount
from planrl.agents.flat_learner import FlatLearner, answer, answer_all, play, true_values
from planrl.agents.hyperparameters import Hyperparameters
from planrl.domains.actions import batch_of
from planrl.domains.adapter import Env
from planrl.domains.masks import Mask, mask_table
from planrl.domains.simulator import Simulator
from planrl.domains.spaces import ObservationError
from planrl.jit import Floats, entry_point


class FlatAgent(Agent):
    """A rate that is `given` as None is automatic, and starts from its entry in `defaults`.

    With both `alpha` and `epsilon` given, nothing is automatic: the learner is the textbook's.
    """

    _learner: FlatLearner  # each subclass sets this

    def __init__(
        self,
        env: Env,
        seed: int | None,
        rank: int,
        given: dict[str, float | None],
        **defaults: float,
    ) -> None:
        super().__init__(env, seed, rank)
        chosen = {name: value for name, value in given.items() if value is not None}
        if {"alpha", "epsilon"} <= chosen.keys():
            chosen = {"initial_weight": 0.0, "gamma": DEFAULT_GAMMA} | chosen
        # The settings hold the first gamma, and `state_dict` tells whether it may change.
        adapts_gamma = "gamma" not in chosen
        chosen.setdefault("gamma", DEFAULT_GAMMA)
        self.rates = Hyperparameters(**(defaults | chosen))
        self._settings = dict.fromkeys(given) | {name: getattr(self.rates, name) for name in chosen}
        self.centring = Centring(wanted="initial_weight" not in chosen)
        self.discount = Discount(gamma=self.rates.gamma, is_automatic=adapts_gamma)
        self._query = ActionQuery(self.simulator.source.flattener, self.actions)
        self._acts_as_in_format_1 = False

    def advance(self, steps: int, total: int) -> None:
        if steps and self._acts_as_in_format_1:
            self._set_policy(of_format_1=False)
        self._run_kernel(steps, total)

    @abstractmethod
    def _run_kernel(self, steps: int, total: int) -> None:
        """Learn as `advance` describes."""

    @abstractmethod
    def _policy(self, of_format_1: bool) -> Any:
        """Return the kernel for `FlatLearner.act`."""

    def _set_policy(self, of_format_1: bool) -> None:
        self._learner.act, self._acts_as_in_format_1 = self._policy(of_format_1), of_format_1

    def act(self, observation: Any, mask: Any = None) -> Any:
        mask = self.masks.for_act(observation, mask)
        return self.actions[self._query.answer(answer, self._learner, observation, mask)]

    def act_batch(self, observations: Any, masks: Any = None) -> Any:
        """Return what `act` would for each of many observations.

        Args:
            observations: A list or array of them, or a batch from a Gymnasium vector environment.
            masks: One for each observation, or a vector environment's `infos["action_mask"]`.

        Returns:
            An array of actions; for Tuple or Dict actions, a tuple or dict of arrays.

        Raises:
            InputError: An observation or a mask does not fit its space.

        Example:
            observations, *_ = envs.step(agent.act_batch(observations))
        """
        flattener = self.simulator.source.flattener
        rows = np.require(flattener.rows(observations), requirements=["C", "W"])
        count = len(rows)
        masks = self.masks.for_batch(observations, masks, count)
        allowed = np.zeros((count, 0)) if masks is None else mask_table(masks, self.actions, count)
        numbers = np.full(count, -1)
        try:
            entry_point(answer_all)(self._learner, rows, allowed, Mask(len(self.actions)), numbers)
        except ObservationError:
            flattener.check(rows[numbers.argmin()])
            raise
        return batch_of(self.actions, numbers)

    # These agents remember nothing of an episode, so they need no streams and have no state.
    def _predict_one(
        self, observation: Any, state: Any, starts: list[bool], mask: Any
    ) -> tuple[Any, None]:
        return self.act(observation, mask), None

    def _predict_batch(
        self, batch: Any, state: Any, starts: list[bool], masks: Any
    ) -> tuple[Any, None]:
        return self.act_batch(batch, masks), None

    def values(self, observation: Any, mask: Any = None) -> Floats:
        """Return the estimate of each action's discounted return, in the order of `actions`.

        `act` takes the largest. An action that it would pass over as forbidden or untried has
        minus infinity, unless all that are allowed are untried: they then have the initial value.

        Args:
            observation: As the environment gives it.
            mask: As for `act`.

        Raises:
            InputError: The observation or the mask does not fit its space.

        Example:
            best_first = np.argsort(-agent.values(observation))
        """
        mask = self.masks.for_act(observation, mask)
        self._query.answer(answer, self._learner, observation, mask)
        values = np.empty(len(self.actions))
        entry_point(true_values)(self._learner, self.rates.gamma, self._initial_value(), values)
        return values

    def play(self, simulator: Simulator, steps: int) -> None:
        entry_point(play)(self._learner, simulator, steps)

    def _initial_value(self) -> float:
        return self.rates.initial_weight

    def settings(self) -> dict[str, Any]:
        return dict(self._settings)

    def remake(self, **arguments: Any) -> None:
        """Become a new agent with these arguments, in the same environment."""
        self._own_class().__init__(self, self.env, **arguments)

    def _own_class(self) -> Any:
        """A user's subclass may take other arguments."""
        return next(kind for kind in type(self).__mro__ if FlatAgent in kind.__bases__)

    def state_dict(self) -> NamedArrays:
        own: NamedArrays = {"untried_last": np.array(not self._acts_as_in_format_1)}
        own |= in_folder("discount", self.discount.state_dict())
        return own | in_folder("centring", self.centring.state_dict())

    def upgrade(self, saved: Arrays) -> Arrays:
        # Format 1 ranked an untried action by its initial value, and plays so until it learns more.
        saved, flag = super().upgrade(saved), "memory/untried_last"
        return saved if flag in saved else saved.updated({flag: False})

    def load_state_dict(self, saved: Arrays) -> None:
        self.centring.load_state_dict(saved.within("centring"))
        self.discount.load_state_dict(saved.within("discount"))
        self._set_policy(of_format_1=not saved.take("untried_last", np.bool_))
