"""Running an exploration: bout after bout, until its model has arrived."""

from collections.abc import Callable

import numpy as np

from npml_ros.control.activities import Drive, Following
from npml_ros.control.explorer import Explorer
from npml_ros.control.lookout import Lookout
from npml_ros.control.planner import Planner
from npml_ros.control.steering import PHASE
from npml_ros.errors import RefusedError

_FRESH_ENOUGH = 0.3
"""s. A bout ends nearly at rest, so a model this much older than its end has seen all of it."""
_WAIT_SECONDS = 1.0
_OVERTIME_SECONDS = 30.0


class Exploration:
    """An `Activity`.

    Attributes:
        bout: The motion under way, if any.
    """

    def __init__(
        self,
        drive: Drive,
        explorer: Explorer,
        lookout: Lookout,
        planner: Callable[[], Planner],
        now: float,
    ) -> None:
        self.finished, self.failure = False, ""
        self.bout: Following | None = None
        self._drive, self._explorer, self._lookout, self._planner = (
            drive,
            explorer,
            lookout,
            planner,
        )
        self._began, self._rested = now, -np.inf
        self._retreat: Following | None = None
        self._retreating = False

    def back_off(self) -> None:
        """Brake, go back the way that we came, and be less bold."""
        if self.bout is not None:
            self._explorer.shrink()
            self._retreat = None if self._retreating else self.bout
            self.bout = None

    def steer(self, now: float, travelled: float, speed_left: float) -> None:
        """See `Activity`."""
        if self.bout is not None and self.bout.finished:
            self.failure, self.finished = self.bout.failure, bool(self.bout.failure)
            self.bout, self._rested = None, now
        if self.bout is None and not self._drive.guard.moving and not self.finished:
            try:
                self._choose(now)
            except RefusedError as refusal:
                self.finished, self.failure = True, str(refusal)
        if self.bout is None:
            self._drive.wanted[:] = 0.0
        else:
            self.bout.steer(now, travelled, speed_left)

    def _choose(self, now: float) -> None:
        planner, elapsed = self._planner(), now - self._began
        model = planner.model
        if elapsed > 2 * planner.settings.explore_seconds + _OVERTIME_SECONDS:
            raise RefusedError(
                "exploring gave no model. Check that the marker is on the tool and in metres, or "
                "give the arm more room"
            )
        self._retreating = self._retreat is not None
        if self._retreat is not None:
            phase, joints = self._retreat.progress[PHASE], self._retreat.motion.joints
            back = joints(np.array([max(phase - 0.5, 0.0)]))[0]
            motion, self._retreat = (
                planner.joint_motion(np.zeros(2), np.array([planner.start, back])),
                None,
            )
        else:
            caught_up = model is not None and model.learned_until > self._rested - _FRESH_ENOUGH
            if not caught_up and now - self._rested < _WAIT_SECONDS:
                return
            next_bout = self._explorer.next_bout(planner, elapsed, self._lookout.clearance)
            if next_bout is None:
                self.finished = caught_up
                return
            motion = next_bout
        self._lookout.begin_motion()
        self.bout = Following(self._drive, [motion], settle=False)
