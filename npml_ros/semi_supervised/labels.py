"""Reading labels of which some are missing."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets

from npml_ros.arrays import Indices
from npml_ros.errors import InputError
from npml_ros.gp.validation import Rows, training_data

UNLABELLED = -1
Labels = NDArray[Any]


class UnreachedWarning(UserWarning):
    """Some rows lie in a part of the graph that has no label."""


def partly_labelled(
    estimator: BaseEstimator, X: Rows, y: ArrayLike, *, fewest: int = 2, signs: bool = False
) -> tuple[Rows, Labels, Indices]:
    """The checked rows, the classes, and each row's index among them, or -1.

    Args:
        fewest: Classes that must have a label.
        signs: Read labels that are all -1 or 1 as two classes. One class could not be learned.
    """
    X, labels = training_data(estimator, X, y, accept_sparse="csr", dtype=np.float64)
    # Beside names in a list or a file, the number has become text.
    known = ~np.isin(labels.astype(str), ("-1", "-1.0"))
    if signs and labels.dtype.kind in "if" and set(np.unique(labels)) == {-1, 1}:
        warnings.warn(
            "The only labels are -1 and 1, so -1 is read as a class and no row as unlabelled. "
            "To leave rows unlabelled, call the classes 0 and 1.",
            stacklevel=3,
        )
        known[:] = True
    if not known.any():
        raise InputError(f"Every label is {UNLABELLED}. Label at least one row of each class.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            check_classification_targets(labels[known])
    except ValueError as error:
        raise InputError(str(error)) from None
    indices = np.full(len(labels), UNLABELLED)
    classes, indices[known] = np.unique(labels[known], return_inverse=True)
    if len(classes) < fewest:
        raise InputError(f"Only one class ({classes[0]}) has labels. Label rows of another.")
    return X, classes, indices


def named(classes: Labels, indices: Indices) -> Labels:
    """The classes at these indices, with -1 kept."""
    if (indices != UNLABELLED).all():
        return classes[indices]
    holds_minus_one = classes.dtype.kind in "if"
    return np.append(classes if holds_minus_one else classes.astype(object), UNLABELLED)[indices]
