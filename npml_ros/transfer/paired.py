"""Alignment from records that correspond row by row."""

from typing import Self

from npml_ros.errors import InputError
from npml_ros.gp.validation import Rows
from npml_ros.transfer.alignment import Alignment, Components


class PairedAlignment(Alignment):
    """The least-squares map t = As between two arms' principal components: A = Σts Σss⁻¹.

    Args:
        n_components: Most components on each side. By default, all that vary.
    """

    def fit(self, source: Rows, target: Rows) -> Self:
        """Learn from (n, source columns) and (n, target columns), each row at the same instant."""
        source, target = self._records(source, target)
        if len(source) != len(target):
            raise InputError(
                f"source has {len(source)} rows and target has {len(target)}. Pair them row by "
                "row, or use RoughAlignment."
            )
        ours = Components.of(source, "source", self.n_components)
        theirs = Components.of(target, "target", self.n_components)
        together = (source - ours.mean).T @ (target - theirs.mean) / len(source)
        # The scores are white, so Σss is the identity.
        return self._keep(ours, ours.encoder.T @ together @ theirs.encoder, theirs)
