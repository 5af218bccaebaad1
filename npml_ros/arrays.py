"""The array type used throughout, and the check applied where data enters."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npml_ros.errors import InputError

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]


def checked(values: ArrayLike, name: str, *shape: int | None, finite: bool = True) -> Array:
    """Return `values` as contiguous float64 of the given shape, where None admits any length."""
    try:
        array = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.shape != shape and (
        array.ndim != len(shape)
        or any(wanted not in (None, got) for wanted, got in zip(shape, array.shape, strict=True))
    ):
        expected = ", ".join("n" if length is None else str(length) for length in shape)
        raise InputError(f"{name} must have shape ({expected}), but has shape {array.shape}.")
    if finite and np.count_nonzero(np.isfinite(array)) < array.size:
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name} must be finite, but {name}{where} is {array[tuple(where)]}.")
    return array if array.flags.writeable else array.copy()
