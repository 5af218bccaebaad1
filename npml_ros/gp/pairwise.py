"""Kernels between rows that may be sparse or have thousands of columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from npml_ros.arrays import Array
from npml_ros.errors import InputError
from npml_ros.gp.validation import Rows, require_choice, require_positive

KernelFunction = Callable[[Rows, Rows], Array]
"""(n, features) and (m, features) -> (n, m). A `gp.Kernel` is one."""

_ENTRIES_PER_CHUNK = 2**21


def products(x: Rows, z: Rows) -> Array:
    """The linear kernel."""
    return np.asarray(safe_sparse_dot(x, z.T, dense_output=True))


def column_means(x: Rows) -> Array:
    """(features,)."""
    return np.asarray(x.mean(axis=0)).ravel()


def dense(x: Rows) -> Array:
    """The rows as an array."""
    return np.asarray(x.toarray() if sparse.issparse(x) else x)


@dataclass(frozen=True)
class Gaussian:
    """exp(-gamma |x - z|²): `gp.Kernel` with one length scale, as a matrix product."""

    gamma: float

    def __call__(self, x: Rows, z: Rows) -> Array:
        """(n, m)."""
        out = products(x, z)
        out -= 0.5 * row_norms(x, squared=True)[:, None]
        out -= 0.5 * row_norms(z, squared=True)
        out *= 2 * self.gamma
        return np.exp(np.minimum(out, 0.0, out=out), out=out)


def kernel_function(kernel: Any, gamma: float | None, x: Rows, sharpness: float) -> KernelFunction:
    """The kernel that the settings name.

    Args:
        kernel: "rbf", "linear" or a `KernelFunction`.
        sharpness: If `gamma` is None, it is this over the mean squared distance between rows of x.
    """
    if callable(kernel):
        if np.shape(kernel(x[:2], x[:1])) != (min(2, x.shape[0]), 1):
            raise InputError("A kernel must take (n, features) and (m, features) to (n, m).")
        return kernel
    require_choice("kernel", kernel, ("rbf", "linear"))
    if kernel == "linear":
        return products
    if gamma is None:
        variance = row_norms(x, squared=True).mean() - (column_means(x) ** 2).sum()
        gamma = sharpness / (2 * variance) if variance > 0 else 1.0
    require_positive(gamma=gamma)
    return Gaussian(float(gamma))


def expansion(kernel: KernelFunction, x: Rows, basis: Rows, weights: Any) -> Array:
    """k(x, basis) · weights, a few rows at a time."""
    step = max(1, _ENTRIES_PER_CHUNK // basis.shape[0])
    parts = [kernel(x[at : at + step], basis) @ weights for at in range(0, x.shape[0], step)]
    return np.concatenate(parts)
