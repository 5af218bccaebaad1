"""The squared-exponential kernel over a feature map of raw and periodic inputs."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from npml_ros.arrays import Array, Indices, Mask, checked
from npml_ros.compiled import compiled
from npml_ros.errors import InputError
from npml_ros.gp.exponential import exponentiate

NUGGET = 1e-10
"""Share of the prior variance added to a basis Gram matrix, so that it stays factorable."""


@compiled
def embed(x: Array, lengthscales: Array, periodic: Array | Mask, features: Array) -> None:
    """Write the scaled features of one input: its value, or its sine and then its cosine."""
    at = 0
    for j in range(len(lengthscales)):
        if periodic[j]:
            features[at] = math.sin(x[j]) / lengthscales[j]
            features[at + 1] = math.cos(x[j]) / lengthscales[j]
            at += 2
        else:
            features[at] = x[j] / lengthscales[j]
            at += 1


@compiled
def covariances(features: Array, basis: Array, stride: int, variance: float, out: Array) -> None:
    """Write k(features, each basis point). `basis` is flat, with one `stride` per feature."""
    count = len(out)
    for i in range(count):
        out[i] = 0.0
    for f in range(len(features)):
        row = basis[f * stride : f * stride + count]
        value = features[f]
        for i in range(count):
            out[i] += (row[i] - value) ** 2
    exponentiate(out, -0.5, variance)


@compiled
def _embed_rows(x: Array, lengthscales: Array, periodic: Mask, features: Array) -> None:
    for row in range(len(x)):
        embed(x[row], lengthscales, periodic, features[row])


@compiled
def _covariance_rows(features: Array, basis: Array, variance: float, out: Array) -> None:
    for row in range(len(features)):
        covariances(features[row], basis, out.shape[1], variance, out[row])


@dataclass(frozen=True, init=False, eq=False)
class Kernel:
    """k(x, z) = amplitude² exp(-½ |φ(x) - φ(z)|²).

    φ divides each input by its length scale. A periodic input, such as a joint angle, becomes its
    sine and cosine first. Anything else (a speed, an embedding) is just one more raw input.

    Attributes:
        amplitude: Prior standard deviation, in the outputs' unit.
        lengthscales: (inputs,), each in its input's unit.
        periodic: (inputs,), true where the input is an angle in radians.
    """

    amplitude: float
    lengthscales: Array
    periodic: Mask

    def __init__(self, amplitude: float, lengthscales: ArrayLike, periodic: ArrayLike = False):
        scales = checked(lengthscales, "lengthscales", None).copy()
        if not (0 < amplitude < math.inf and (scales > 0).all()):
            raise InputError(
                f"The amplitude ({amplitude}) and length scales ({scales}) must be positive."
            )
        if np.shape(periodic) not in ((), scales.shape):
            raise InputError(f"periodic needs one flag, or one for each of {len(scales)} inputs.")
        object.__setattr__(self, "amplitude", float(amplitude))
        object.__setattr__(self, "lengthscales", scales)
        object.__setattr__(self, "periodic", np.full(len(scales), periodic, dtype=bool))

    @property
    def inputs(self) -> int:
        """Number of input columns."""
        return len(self.lengthscales)

    @property
    def variance(self) -> float:
        """k(x, x)."""
        return self.amplitude**2

    @property
    def feature_inputs(self) -> Indices:
        """(features,): the input that each feature comes from."""
        return np.repeat(np.arange(self.inputs), 1 + self.periodic)

    def features(self, x: ArrayLike) -> Array:
        """φ(x): (n, inputs) -> (n, features)."""
        rows = checked(x, "x", None, self.inputs)
        features = np.empty((len(rows), len(self.feature_inputs)))
        _embed_rows(rows, self.lengthscales, self.periodic, features)
        return features

    def __call__(self, x: ArrayLike, z: ArrayLike) -> Array:
        """The covariance matrix: (n, inputs) and (m, inputs) -> (n, m)."""
        left, right = self.features(x), self.features(z)
        out = np.empty((len(left), len(right)))
        _covariance_rows(left, right.T.flatten(), self.variance, out)
        return out
