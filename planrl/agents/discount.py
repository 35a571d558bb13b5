"""The automatic discount, which falls where a goal pays less the later it is reached.

The learner cannot see that clock, so to it the reward is noisy. With gamma near 1, a wasted step
lowers a value by far less than that noise. A cycle of wasted steps then keeps the highest value
that the noise has produced, and the greedy policy never leaves it. In such a task the quickest way
is the best, so little is lost with a short horizon 1 / (1 - gamma).
"""

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.saved_fields import fields, load_totals
from planrl.domains.simulator import Simulator
from planrl.jit import Struct, kernel

DEFAULT_GAMMA = 0.995

_SHORTEST_HORIZON = 10.0

# The evidence needed: so many comparisons in which the longer episode paid less. A single one in
# which it paid more shows that the quickest way is not the best.
_LEAST_PAID_LESS = 3

_SAVED = "last_reward last_length shortest_length longer_paid_less longer_paid_more"


class Discount(Struct):
    """Compares each episode whose only reward is a positive one at its end with the one before."""

    gamma: float
    is_automatic: bool
    horizon_per_step: float  # the horizon is at least this times `shortest_length`
    last_reward: float
    last_length: int  # 0 before the first such episode
    shortest_length: int
    longer_paid_less: int
    longer_paid_more: int

    def state_dict(self) -> NamedArrays:
        """Return what `load_state_dict` needs: nothing, for a discount that was given."""
        return fields(self, f"gamma {_SAVED}") if self.is_automatic else {}

    def load_state_dict(self, saved: Arrays) -> None:
        """Take back `state_dict()`."""
        self.is_automatic = "gamma" in saved
        if self.is_automatic:
            load_totals(self, f"gamma {_SAVED}", saved)
            if not 0.0 < self.gamma < 1.0:
                raise saved.damaged("gamma is out of range")


@kernel
def note_termination(discount: Discount, simulator: Simulator) -> float:
    """Take in the episode that has just terminated, and return gamma."""
    reward, length = simulator.reward, simulator.episode_steps
    if not (discount.is_automatic and 0.0 < reward == simulator.episode_return):
        return discount.gamma
    if not discount.last_length:
        discount.shortest_length = length
    else:
        trend = (length - discount.last_length) * (reward - discount.last_reward)
        discount.longer_paid_less += trend < 0.0
        discount.longer_paid_more += trend > 0.0
    discount.last_reward, discount.last_length = reward, length
    discount.shortest_length = min(discount.shortest_length, length)
    discount.gamma = DEFAULT_GAMMA
    if discount.longer_paid_less >= _LEAST_PAID_LESS and not discount.longer_paid_more:
        horizon = max(_SHORTEST_HORIZON, discount.horizon_per_step * discount.shortest_length)
        discount.gamma = min(DEFAULT_GAMMA, 1.0 - 1.0 / horizon)
    return discount.gamma
