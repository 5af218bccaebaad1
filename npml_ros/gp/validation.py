"""The checks that every scikit-learn estimator here applies to its settings and its data."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from npml_ros.errors import InputError

Rows = Any
"""(n, features): an array, a data frame or, where the estimator says so, a sparse matrix."""


def training_data(estimator: BaseEstimator, *data: Any, **options: Any) -> Any:
    """scikit-learn's `validate_data`, whose complaints become the project's error."""
    try:
        return validate_data(estimator, *data, **options)
    except ValueError as error:
        raise InputError(str(error)) from None


def query_data(estimator: BaseEstimator, X: Rows, **options: Any) -> Rows:
    """Check that the estimator is fitted, and that `X` is like what it was fitted to."""
    check_is_fitted(estimator)
    return training_data(estimator, X, reset=False, **options)


def require_counts(least: int = 1, **settings: object) -> None:
    """Each setting is a whole number of at least `least`."""
    for name, value in settings.items():
        if not isinstance(value, Integral) or int(value) < least:
            raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def require_positive(*, or_zero: bool = False, **settings: object) -> None:
    """Each setting is a finite number above zero."""
    for name, value in settings.items():
        number = float(value) if isinstance(value, Real) else math.nan
        if not (0 < number < math.inf or (or_zero and number == 0)):
            least = "zero or more" if or_zero else "above zero"
            raise InputError(f"{name} must be a number, {least}, not {value!r}.")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """The setting is one of the names."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"There is no {name} {value!r}. Choose from {', '.join(choices)}.")
