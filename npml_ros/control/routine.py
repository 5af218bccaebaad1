"""The demos' operator: enable the arm, explore, then repeat a path."""

from npml_ros.control.paths import ToolPath
from npml_ros.control.tracker import State, Tracker
from npml_ros.errors import RefusedError


class Routine:
    """Gives a tracker those three orders, once each. It never clears a fault.

    Attributes:
        path: The closed path. Nothing starts before it is set.
    """

    def __init__(self, tracker: Tracker) -> None:
        self.path: ToolPath | None = None
        self._tracker, self._explored, self._done = tracker, False, False
        self._motion, self._activity = -1, tracker.activity

    def step(self, now: float) -> None:
        """Give the next order if it is due."""
        tracker = self._tracker
        if tracker.motions == self._motion:  # a path that is given up ends the routine loudly
            self._activity = tracker.activity or self._activity
            if self._activity and self._activity.failure:
                self._motion = -1
                tracker.fault(self._activity.failure)
        if self._done or self.path is None:
            return
        if not self._explored:
            if tracker.state is State.DISABLED:
                try:
                    tracker.enable(now)
                except RefusedError:
                    return
                self._explored = True
                if tracker.model is None:
                    tracker.explore(now)
        elif tracker.state is not State.EXPLORING:
            self._done = True
            if tracker.state is State.HOLDING:
                try:
                    if tracker.reason:
                        raise RefusedError(tracker.reason)
                    tracker.follow(tracker.planner().tool_path(self.path, closed=True))
                    self._motion = tracker.motions
                except RefusedError as refusal:
                    tracker.fault(str(refusal))
