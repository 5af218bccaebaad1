"""How the transfer learners say that a source was of no use."""


class TransferWarning(UserWarning):
    """The sources, or a part of them, did not help. The model returned is still valid."""
