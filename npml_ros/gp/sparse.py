"""A batch of data projected on a few of its own points (Seeger, Williams and Lawrence 2003)."""

import math
from functools import cached_property

import numpy as np
import scipy  # loads each of its parts on first use
from numpy.typing import ArrayLike

from npml_ros.arrays import Array, checked
from npml_ros.gp.exact import training_rows
from npml_ros.gp.kernel import NUGGET, Kernel, covariances
from npml_ros.gp.posterior import Posterior

DEFAULT_TOLERANCE = 1e-7
"""A point joins a basis if the basis leaves more than this share of its variance unexplained."""


def _choose_basis(
    kernel: Kernel, x: Array, counts: Array, budget: int, tolerance: float
) -> tuple[list[int], Array]:
    """Pivoted Cholesky: the rows chosen, and the whitened covariances (chosen, n) with all rows."""
    features = kernel.features(x)
    flat = features.T.flatten()
    whitened = np.empty((min(budget, len(x)), len(x)))
    unexplained = np.full(len(x), kernel.variance)
    chosen: list[int] = []
    for rank, row in enumerate(whitened):
        pivot = int(np.argmax(counts * (unexplained - tolerance * kernel.variance)))
        if chosen and unexplained[pivot] <= tolerance * kernel.variance:
            break
        covariances(features[pivot], flat, len(x), kernel.variance, row)
        row[pivot] += NUGGET * kernel.variance
        row -= whitened[:rank, pivot] @ whitened[:rank]
        row /= math.sqrt(row[pivot])
        unexplained -= row**2
        chosen.append(pivot)
    return chosen, whitened[: len(chosen)]


class Projection:
    """The part of a sparse fit that depends on the inputs alone, at O(n m²).

    Args:
        x: (n, inputs).
        counts: (n,), how many observations each row averages.
        budget: Most basis points. They are chosen greedily, the worst explained first.
        basis: (m, inputs), to use instead of choosing.
    """

    def __init__(
        self,
        kernel: Kernel,
        noise: float,
        x: ArrayLike,
        *,
        counts: ArrayLike | None = None,
        budget: int = 300,
        tolerance: float = DEFAULT_TOLERANCE,
        basis: Array | None = None,
    ) -> None:
        x, _, counts = training_rows(kernel, x, x, counts)
        self.kernel, self.noise = kernel, noise
        if basis is None:
            chosen, whitened = _choose_basis(kernel, x, counts, budget, tolerance)
            self.basis, self._factor = x[chosen], np.tril(whitened[:, chosen].T)
        else:
            gram = kernel(basis, basis) + NUGGET * kernel.variance * np.eye(len(basis))
            self.basis, self._factor = basis, scipy.linalg.cholesky(gram, lower=True)
            whitened = scipy.linalg.solve_triangular(self._factor, kernel(x, basis).T, lower=True)
        self._scale = np.sqrt(counts) / noise
        self._design = whitened * self._scale
        precision = self._design @ self._design.T + np.eye(len(self.basis))
        # Factored back to front, which makes the inverse the triangle that `OnlineGP` continues.
        upper = scipy.linalg.cholesky(precision[::-1, ::-1], lower=True)[::-1, ::-1]
        self._root = scipy.linalg.solve_triangular(upper, np.eye(len(upper)))

    @cached_property
    def absorber(self) -> Array:
        """U, (m, n): of a residual r in units of the noise, the GP leaves |r|² - |Ur|²."""
        return np.asarray(self._root @ self._design)

    def condition(self, y: ArrayLike) -> Posterior:
        """The posterior given the outputs (n, outputs) at this projection's inputs."""
        scaled = checked(y, "y", len(self._scale), None) * self._scale[:, None]
        weights = self._root.T @ (self._root @ (self._design @ scaled))
        alpha = scipy.linalg.solve_triangular(self._factor, weights, lower=True, trans="T")
        return Posterior(self.kernel, self.noise, self.basis, alpha, self._factor, self._root)
