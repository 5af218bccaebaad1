"""Keeping `model_file` up to date without ever losing a model."""

import math
from pathlib import Path

from npml_ros.control.learner import Learner
from npml_ros.control.settings import ArmSettings
from npml_ros.errors import InputError
from npml_ros.files import keep_numbered_copy
from npml_ros.kinematics.model import ArmModel

_SAVE_SECONDS = 5.0


def load_sibling(settings: ArmSettings) -> ArmModel | None:
    """The model in `sibling_file`, if that is set."""
    return ArmModel.load(settings.sibling_file) if settings.sibling_file else None


class ModelStore:
    """A model that its successor does not simply improve is kept, as `NAME.1.npz` and so on.

    That is one that was given up, one fitted offline, and one whose orientation is being dropped.

    Attributes:
        warning: Why the last save failed, or nothing.
    """

    def __init__(self, settings: ArmSettings) -> None:
        self._file = Path(settings.model_file).expanduser() if settings.model_file else None
        self._load, self._keep_old = settings.load_model, False
        self._orientation = settings.use_orientation and settings.tool_type != "point"
        self._saved_at, self._samples, self._restarts = -math.inf, 0, 0
        self.warning = ""

    @property
    def has_saved(self) -> bool:
        """Whether it has written the file."""
        return self._samples > 0

    def load(self) -> ArmModel | None:
        """The saved model, if there is one."""
        if not (self._file and self._load and self._file.exists()):
            return None
        model = ArmModel.load(self._file)
        self._keep_old = model.learned_until == 0 or (
            model.has_orientation and not self._orientation
        )
        return model

    def save_if_due(self, now: float, learner: Learner) -> None:
        """Save a model that has learned something, at most every few seconds."""
        if now - self._saved_at > _SAVE_SECONDS and learner.samples != self._samples:
            self._saved_at = now
            try:
                self.save(learner)
            except InputError as error:
                self.warning = f"The model is not being saved. {error}"

    def save(self, learner: Learner) -> None:
        """Save now, if there is anything new."""
        file = self._file
        if (
            file is None
            or learner.samples == self._samples
            or not (model := learner.model_to_save())
        ):
            return
        if (learner.restarts != self._restarts or self._keep_old) and file.exists():
            keep_numbered_copy(file)
        self._restarts, self._keep_old = learner.restarts, False
        model.save(file)
        self._samples, self.warning = learner.samples, ""
