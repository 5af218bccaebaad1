"""What the two corrections for input noise share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.utils import Tags, get_tags

from npml_ros.arrays import Array
from npml_ros.errors import InputError
from npml_ros.gp.input_density import noise_per_column
from npml_ros.gp.validation import Rows, training_data


class NoiseCorrection(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """A regressor around another, whose training inputs carry Gaussian noise of known size."""

    regressor: Any
    input_std: ArrayLike

    def _training_data(self, X: Rows, y: ArrayLike) -> tuple[Array, Array]:
        if not (hasattr(self.regressor, "fit") and hasattr(self.regressor, "predict")):
            raise InputError(f"regressor must be a scikit-learn regressor, not {self.regressor!r}.")
        several = get_tags(self).target_tags.multi_output
        X, y = training_data(self, X, y, dtype=np.float64, multi_output=several, y_numeric=True)
        self.input_std_ = noise_per_column(self.input_std, "input_std", X.shape[1])
        return X, np.asarray(y, np.float64)

    def _predictions(self, regressor: Any, x: Array, **options: Any) -> Any:
        """Predict, with the column names that the regressor was fitted with."""
        return regressor.predict(self._named(x), **options)

    def _named(self, x: Array) -> Rows:
        # A pipeline inside may pick its columns by name.
        if not hasattr(self, "feature_names_in_"):
            return x
        import pandas as pd

        return pd.DataFrame(x, columns=self.feature_names_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A pipeline does not declare this, so its last step is asked.
        last = self.regressor[-1] if hasattr(self.regressor, "steps") else self.regressor
        tags.target_tags.multi_output = get_tags(last).target_tags.multi_output
        return tags
