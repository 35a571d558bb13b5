"""Notices that someone else has used an environment while its agent was not learning."""

from typing import Any

import gymnasium


class Tripwire:
    """Stands in for an environment's `step` or `reset` until the first call, which it passes on.

    Comparing the environment's attributes would not do: rendering changes some, and a step may
    change none that can be seen.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], name: str) -> None:
        self.tripped = False
        self.__wrapped__ = getattr(env, name)
        self._env, self._name = env, name
        self._covered = vars(env).get(name)
        setattr(env, name, self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.tripped = True
        self.lift()
        return self.__wrapped__(*args, **kwargs)

    def lift(self) -> None:
        """Give the environment its method back."""
        if vars(self._env).get(self._name) is not self:
            return
        if self._covered is None:
            delattr(self._env, self._name)
        else:
            setattr(self._env, self._name, self._covered)
