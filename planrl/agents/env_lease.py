"""The time for which an agent has its environment to itself."""

from planrl.agents.callbacks import Callback
from planrl.agents.locks import FairLock
from planrl.domains.simulator import Simulator
from planrl.errors import InputError

STEPPING = "stepping"
ENV_IS_BUSY = (
    "this environment is in the middle of a step or an evaluation, which using it now would "
    "spoil; use another, as in evaluate(agent, gymnasium.make(...))"
)


class EnvLease:
    """Surrounds calls of `advance`. It is a class, since a generator is slower to enter."""

    def __init__(self, simulator: Simulator, lock: FairLock, env_lock: FairLock) -> None:
        self._simulator, self._lock, self._env_lock = simulator, lock, env_lock
        self._in_python, self._is_under_way, self._is_paused = simulator.in_python, False, False

    def __enter__(self) -> None:
        if self._is_under_way or (self._lock.claims and self._lock.purposes()):
            raise InputError("the agent cannot begin to learn while it is learning or acting")
        if self._in_python and STEPPING in self._env_lock.purposes():
            raise InputError(ENV_IS_BUSY)
        self._simulator.acquire()
        self._is_under_way, self._env_lock.last_user = True, self._lock

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        was_paused, self._is_under_way, self._is_paused = self._is_paused, False, False
        if not was_paused:
            self._simulator.release(error)

    def pause_for(self, callback: Callback, agent: object) -> object:
        """Return callback(agent), which may use the environment. Its errors spoil no episode."""
        self._simulator.release(None)
        self._is_paused = True
        answer = callback(agent)
        self._simulator.acquire()
        self._is_paused, self._env_lock.last_user = False, self._lock
        return answer
