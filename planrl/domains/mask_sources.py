"""Finds an environment's action mask: from a method, in `info`, or in the observation.

A mask from inside a wrapper that changes the actions is about other actions than the agent's, and
is passed over.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

import gymnasium

from planrl.domains.actions import actions_of
from planrl.domains.batches import observation_at
from planrl.domains.mask_forms import entries_of
from planrl.errors import InputError

KEY = "action_mask"


class MaskSource:
    """Where the masks of one environment are.

    Args:
        layers: Its wrappers from the outside in, and then the environment itself.
    """

    def __init__(self, layers: list[gymnasium.Env[Any, Any]]) -> None:
        self._actions = actions_of(layers[0].action_space)
        depth = next((i + 1 for i, layer in enumerate(layers) if _changes_actions(layer)), None)
        outer, inner = layers[:depth], layers[depth:] if depth else []
        methods = (getattr(layer, "action_masks", None) for layer in outer)
        self._method = next(filter(callable, methods), None)
        self._inner_counts = {len(actions_of(layer.action_space)) for layer in inner}
        observed = self._observed_space = _observed_space(layers[0])
        self._is_observed = observed is not None and observed not in map(_observed_space, inner)
        self.is_only_in_info = not (self._method or self._is_observed)

    def after_step(self, observation: Any, info: Any) -> Any:
        """Return the mask for the next action, or None."""
        if self._method:
            return self._method()
        mask = info.get(KEY) if isinstance(info, dict) else None
        if mask is not None and (not self._inner_counts or self._is_about_outer_actions(mask)):
            return mask
        return self.observed(observation)

    def observed(self, observation: Any) -> Any:
        """Return the mask that is part of an observation, or None."""
        has_mask = self._is_observed and isinstance(observation, Mapping)
        return observation.get(KEY) if has_mask else None

    def for_act(self, observation: Any, mask: Any) -> Any:
        """Return the mask that the user has given, or else that of the observation, or None."""
        if mask is None and self._is_observed and self._actions:
            return self.observed(observation)
        return mask

    def for_batch(self, observations: Any, masks: Any, count: int) -> Any:
        """As `for_act`, for a list of `count` observations or a vector environment's batch."""
        if masks is not None or not (self._is_observed and self._actions):
            return masks
        if not isinstance(observations, Mapping):
            return list(map(self.observed, observations))
        batch = observations.get(KEY)
        if not isinstance(batch, Mapping | tuple):
            return batch
        # Only the space tells a batch for each part from a mask for each observation.
        return [observation_at(self._observed_space, batch, index) for index in range(count)]

    def _is_about_outer_actions(self, mask: Any) -> bool:
        if len(self._actions) not in self._inner_counts:
            with contextlib.suppress(InputError):
                entries_of(mask, self._actions)
                return True
        return False


def _changes_actions(layer: gymnasium.Env[Any, Any]) -> bool:
    if not isinstance(layer, gymnasium.Wrapper):
        return False
    changed = layer.action_space != getattr(layer.env, "action_space", layer.action_space)
    return changed or isinstance(layer, gymnasium.ActionWrapper)


def _observed_space(layer: gymnasium.Env[Any, Any]) -> gymnasium.Space[Any] | None:
    space = getattr(layer, "observation_space", None)
    return space.get(KEY) if isinstance(space, gymnasium.spaces.Dict) else None
