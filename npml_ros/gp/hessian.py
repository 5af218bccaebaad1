"""The Hessian correction for noisy inputs (Bócsi and Csató 2013), with a density term added."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from npml_ros.arrays import Array
from npml_ros.errors import InputError
from npml_ros.gp.differences import axis_derivatives
from npml_ros.gp.input_density import InputDensity
from npml_ros.gp.noise_correction import NoiseCorrection
from npml_ros.gp.regressor import GPRegressor
from npml_ros.gp.validation import Rows, query_data

_STEP = 0.5
"""Of the noise. Steps this long also see the bend of a network of many straight pieces."""
_PROBE_ROWS = 200


class HessianCorrected(NoiseCorrection):
    """f(x) = g(x) - ½ tr(Σ H(x)) - ∇g(x)' Σ ∇log p(x), for g fitted to noisy inputs.

    The published second term undoes the blur. The third undoes the pull towards where inputs are
    dense, p being their density. Predictions are for clean inputs.

    Args:
        regressor: A `GPRegressor`, whose derivatives are analytic, or any smooth regressor.
        input_std: The noise's standard deviation: one value, or one for each input.
        density: False leaves the third term out. That is right when the recorded inputs are
            set points, and the true ones scatter about them (Berkson noise).

    Attributes:
        regressor_: g, the fit without correction.
    """

    def __init__(self, regressor: Any, input_std: ArrayLike, *, density: bool = True) -> None:
        self.regressor = regressor
        self.input_std = input_std
        self.density = density

    def fit(self, X: Rows, y: ArrayLike) -> Self:
        """Learn from noisy inputs (n, inputs) and their outputs."""
        X, y = self._training_data(X, y)
        self.regressor_ = clone(self.regressor).fit(self._named(X), y)
        self.density_ = InputDensity(X, self.input_std_) if self.density else None
        if not isinstance(self.regressor_, GPRegressor):
            self._require_smooth(X[:: max(1, len(X) // _PROBE_ROWS)], y)
        return self

    def predict(self, X: Rows) -> Array:
        """The clean function at `X`."""
        X = query_data(self, X, dtype=np.float64)
        slopes, curvatures = self._derivatives(X, _STEP)
        bias = self._blur(curvatures)
        if self.density_ is not None:
            bias += np.einsum("nj...,nj->n...", slopes, self.density_.shift(X))
        return self._predictions(self.regressor_, X) - bias

    def _derivatives(self, x: Array, step: float) -> tuple[Array, Array]:
        if isinstance(self.regressor_, GPRegressor):
            return self.regressor_.derivatives(self._named(x))
        predict = partial(self._predictions, self.regressor_)
        return axis_derivatives(predict, x, step * self.input_std_)

    def _blur(self, curvatures: Array) -> Array:
        return 0.5 * np.einsum("nj...,j->n...", curvatures, self.input_std_**2)

    def _require_smooth(self, x: Array, y: Array) -> None:
        """At a jump, halving the step multiplies the second difference by four."""
        coarse, fine = (self._blur(self._derivatives(x, step)[1]) for step in (_STEP, _STEP / 2))
        change, size = (np.sqrt(np.mean(values**2)) for values in (fine - coarse, coarse))
        if change > size and change > 1e-3 * y.std() + 1e-9 * np.abs(y).max():
            raise InputError(
                f"{type(self.regressor).__name__} is not smooth on the scale of the noise, so it "
                "has no Hessian to correct with. Use Simex, or a smooth regressor."
            )
