"""Forward Gaussian process modelling (Bócsi, Hennig, Csató and Peters 2012)."""

from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from npml_ros.arrays import Array
from npml_ros.kinematics.energies.base import Energy
from npml_ros.kinematics.energies.forward_gp import Training
from npml_ros.kinematics.energies.search import Expansion, minimise


class FWGP(Energy):
    """E = |target - μ(q)|², for the mean μ of a sparse GP from joints to tool position."""

    default_budget, most_budget = 31, 1000

    @property
    def points(self) -> int:
        """The size of the GP's basis."""
        return len(self.forward.posterior.basis)

    @classmethod
    def _learn(cls, training: Training, limits: Array, budget: int) -> Self:
        return cls(training.forward_gp(budget), limits)

    def _expand(self, target: Array, q: Array) -> Expansion:
        mean, jacobian = self.forward.posterior.mean_and_jacobian(q)
        gap = target - self.forward.origin - mean
        return Expansion(float(gap @ gap), -2 * gap @ jacobian, 2 * jacobian.T @ jacobian)

    def _search(self, target: Array, start: Array) -> Array:
        # E is blind to a redundant arm's drift off the data, so first search with that penalised.
        near = minimise(partial(self._expand_with_doubt, target), start, self.limits)
        return super()._search(target, near)

    def _expand_with_doubt(self, target: Array, q: Array) -> Expansion:
        """E + 3 (s - noise)², wherever the GP's standard deviation s is above the noise."""
        plain, gp = self._expand(target, q), self.forward.posterior
        scales = gp.kernel.lengthscales**2
        k = gp.kernel(q[None], gp.basis).T
        whitened = self._whitener @ np.hstack((k, k * np.sin(gp.basis - q) / scales))
        assert gp.root is not None
        left = gp.root @ whitened
        # The posterior covariance of the value and its slopes.
        joint = np.diag(gp.kernel.variance / np.append(1.0, scales))
        joint += left.T @ left - whitened.T @ whitened
        if joint[0, 0] <= gp.noise**2:
            return plain
        deviation = np.sqrt(joint[0, 0])
        slope, share = joint[0, 1:] / deviation, gp.noise / deviation
        return Expansion(
            plain.value + 3 * (deviation - gp.noise) ** 2,
            plain.gradient + 6 * (deviation - gp.noise) * slope,
            plain.curvature + 6 * ((1 - share) * joint[1:, 1:] + share * np.outer(slope, slope)),
        )

    @cached_property
    def _whitener(self) -> Array:
        factor = self.forward.posterior.factor
        return np.asarray(solve_triangular(factor, np.eye(len(factor)), lower=True))
