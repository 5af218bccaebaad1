"""Rules that decide which states join a kernel method's dictionary.

Distances are the kernel's own, d² = -2 log(k(s, z) / k(s, s)), so any kernel serves.
"""

import math
from dataclasses import dataclass

import numpy as np

from npml_ros.arrays import Array
from npml_ros.compiled import compiled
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


@compiled
def _distance(similarity: float) -> float:
    """At which a Gaussian kernel has this share of its variance."""
    return math.sqrt(-2 * math.log(min(max(similarity, 1e-300), 1.0)))


@compiled
def _radii(similarities: Array, k: int) -> Array:
    """The distance from each row's state to the k-th nearest point, or else to the farthest."""
    radii, nearest = np.empty(len(similarities)), np.empty(min(k, similarities.shape[1]))
    for row in range(len(radii)):
        for i in range(len(nearest)):
            nearest[i] = -math.inf
        for similarity in similarities[row]:
            if similarity > nearest[-1]:
                for i in range(len(nearest)):
                    if similarity > nearest[i]:
                        nearest[i], similarity = similarity, nearest[i]
        radii[row] = _distance(nearest[-1])
    return radii


@compiled
def roughness(
    to_points: Array, among_points: Array, values: Array, own: Array, k: int, sphere: bool
) -> Array:
    """μ_i = Σ_j W_ij (f_i - f_j)² of each candidate i, if it joined the points j.

    With r the distance to a point's k-th neighbour, W links a pair within either's r or, in the
    extended `sphere`-of-influence graph, within the sum of both. The arguments are `scores`'.
    """
    ours, theirs = _radii(to_points, k), _radii(among_points, k + 1)
    totals, widest = np.zeros(len(ours)), theirs.max()
    for i in range(len(ours)):
        # Most pairs are too far apart to need a logarithm.
        farthest = ours[i] + widest if sphere else max(ours[i], widest)
        least = 0.99 * math.exp(-0.5 * farthest**2) - 1e-300
        for j in range(len(theirs)):
            if to_points[i, j] >= least:
                reach = ours[i] + theirs[j] if sphere else max(ours[i], theirs[j])
                totals[i] += (_distance(to_points[i, j]) <= reach) * (values[i] - own[j]) ** 2
    return totals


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
        rule = self.neighbours, self.graph == "sphere"
        totals = roughness(to_points, np.ascontiguousarray(among_points), values, own, *rule)
        return totals / max(float(own.var()), np.finfo(float).tiny)
