"""The errors that npml_ros raises on purpose. Each message names the value and the remedy."""


class NpmlError(Exception):
    """Base of every error that is the input's fault and not a bug."""


class InputError(NpmlError, ValueError):
    """An array, a file or a setting cannot be used as given."""


class FitError(NpmlError):
    """The data do not support a model."""


class ModelFileError(InputError):
    """A file is not a model that this release can open."""


class RefusedError(NpmlError):
    """The tracker will not carry out a command."""
