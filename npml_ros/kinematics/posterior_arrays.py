"""A sparse GP as the named arrays of a model file."""

from collections.abc import Mapping

import numpy as np

from npml_ros.arrays import Array, checked
from npml_ros.gp.kernel import Kernel
from npml_ros.gp.posterior import Posterior


def kernel_arrays(kernel: Kernel) -> dict[str, Array]:
    """All but the amplitude."""
    return {"lengthscales": kernel.lengthscales, "periodic": np.asarray(kernel.periodic)}


def kernel_of(
    arrays: Mapping[str, Array], inputs: int, amplitude: float, prefix: str = ""
) -> Kernel:
    """The inverse of `kernel_arrays`."""
    scales, periodic = (
        checked(arrays[prefix + name], name, inputs) for name in ("lengthscales", "periodic")
    )
    return Kernel(amplitude, scales, periodic > 0)


def posterior_arrays(gp: Posterior) -> dict[str, Array]:
    """All but the amplitude and the noise."""
    assert gp.root is not None
    # Two triangles share one rectangle, which halves the message.
    triangles = np.pad(gp.factor, ((0, 0), (0, 1))) + np.pad(gp.root, ((0, 0), (1, 0)))
    return kernel_arrays(gp.kernel) | {"basis": gp.basis, "alpha": gp.alpha, "triangles": triangles}


def posterior_of(
    arrays: Mapping[str, Array], amplitude: float, noise: float, inputs: int, outputs: int
) -> Posterior:
    """The inverse of `posterior_arrays`, checking every shape: compiled code trusts them."""
    alpha = checked(arrays["alpha"], "alpha", None, outputs)
    m = len(alpha)
    triangles = checked(arrays["triangles"], "triangles", m, m + 1)
    return Posterior(
        kernel_of(arrays, inputs, amplitude),
        noise,
        checked(arrays["basis"], "basis", m, inputs),
        alpha,
        np.tril(triangles[:, :m]),
        np.triu(triangles[:, 1:]),
    )
