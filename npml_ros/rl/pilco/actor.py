"""What acts during a trial."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npml_ros.rl.pilco.task import LONGEST_HOLD
from npml_ros.rl.policy import Policy

_DRAWS_PER_HOLD = 20


class TrialActor:
    """A policy plus uniform noise, with each action held as the model supposes.

    Args:
        noise: Its reach, as a share of the actions' range.
        hold: Steps for each action. 0, while the model's step is unknown, doubles it again and
            again, which leaves data for whichever step is chosen.
    """

    def __init__(self, policy: Policy, noise: float, hold: int, rng: np.random.Generator) -> None:
        self._policy, self._noise, self._hold, self._rng = policy, noise, hold, rng
        self._draws, self._left = 0, 0

    def __call__(self, observation: ArrayLike) -> NDArray[Any]:
        """The action for this step."""
        if self._left == 0:
            box = self._policy.actions
            shake = self._noise * box.radius * self._rng.uniform(-1, 1, box.size)
            action = np.clip(self._policy.act(observation).ravel() + shake, box.low, box.high)
            self._action = action.astype(box.dtype).reshape(box.shape)
            self._left = self._hold or min(2 ** (self._draws // _DRAWS_PER_HOLD), LONGEST_HOLD)
            self._draws += 1
        self._left -= 1
        return self._action.copy()
