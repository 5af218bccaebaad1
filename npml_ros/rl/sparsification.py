"""Rules that decide which states join a kernel method's dictionary.

Distances are the kernel's own, d² = 2 - 2 k(s, z) / k(s, s), so any kernel serves.
"""

from dataclasses import dataclass

import numpy as np

from npml_ros.arrays import Array, Mask
from npml_ros.errors import InputError

GRAPHS = ("knn", "sphere")


@dataclass(frozen=True)
class ALD:
    """Approximate linear dependence (Engel, Mannor and Meir 2004).

    Attributes:
        threshold: A state joins if (k(s, s) - k'K⁻¹k) / k(s, s), its novelty, is above this.
    """

    threshold: float = 0.01

    def __post_init__(self) -> None:
        if not 1e-9 <= self.threshold < 1:
            raise InputError(f"threshold must be from 1e-9 to below 1, but is {self.threshold}.")


def distances(similarities: Array) -> Array:
    """From a kernel's values over its variance: the distances at which a Gaussian has them."""
    return np.sqrt(-2 * np.log(similarities.clip(1e-300, 1.0)))


def links(to_points: Array, among_points: Array, graph: str, neighbours: int) -> Mask:
    """W, (n, m): the points that each of n candidates would be linked to, if it joined them.

    With r the distance to a point's k-th neighbour, "knn" links a pair within either's r, and
    "sphere", the extended sphere-of-influence graph, a pair within the sum of both.

    Args:
        to_points: (n, m) distances.
        among_points: (m, m) distances.
    """
    last = len(among_points) - 1
    own = np.partition(to_points, k := min(neighbours - 1, last), axis=1)[:, k, None]
    theirs = np.partition(among_points, k := min(neighbours, last), axis=1)[:, k]
    return np.asarray(to_points <= (np.maximum(own, theirs) if graph == "knn" else own + theirs))


def roughness(weights: Mask, values: Array, others: Array) -> Array:
    """μ_i = Σ_j W_ij (f_i - f_j)². Over a whole graph they sum to 2 f'Lf."""
    return np.asarray((weights * (values[:, None] - others) ** 2).sum(axis=1))


@dataclass(frozen=True)
class Laplacian:
    """Puts points where the value changes fast (Jakab and Csató 2013).

    Attributes:
        graph: "knn" or "sphere".
        neighbours: k.
        threshold: A state joins if its μ is above this share of the values' variance.
        spacing: The least novelty of a state that joins.
        start: A state with more novelty joins as in ALD, since values that are all 0 admit none.
    """

    graph: str = "knn"
    neighbours: int = 3
    threshold: float = 0.1
    spacing: float = 1e-3
    start: float = 0.9

    def __post_init__(self) -> None:
        if self.graph not in GRAPHS:
            raise InputError(f"graph must be one of {', '.join(GRAPHS)}, not {self.graph!r}.")
        if not (
            self.neighbours >= 1 and self.threshold >= 0 and 1e-9 <= self.spacing <= self.start < 1
        ):
            raise InputError(
                f"{self} needs neighbours ≥ 1, threshold ≥ 0 and 1e-9 ≤ spacing ≤ start < 1."
            )

    def scores(self, to_points: Array, among_points: Array, values: Array, own: Array) -> Array:
        """μ over the variance of the values, (n,).

        Args:
            to_points: (n, m), the kernel between candidates and dictionary, over its variance.
            among_points: (m, m), likewise.
            values: (n,), at the candidates.
            own: (m,), at the dictionary.
        """
        weights = links(distances(to_points), distances(among_points), self.graph, self.neighbours)
        return roughness(weights, values, own) / max(float(own.var()), np.finfo(float).tiny)
