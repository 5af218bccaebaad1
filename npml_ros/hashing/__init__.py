"""Binary codes that keep neighbours close, and a nearest-neighbour index on them."""

from npml_ros.hashing.augmented import AugmentedHashing
from npml_ros.hashing.hyperplanes import RandomHyperplanes
from npml_ros.hashing.index import HashIndex
from npml_ros.hashing.kernel_lsh import KernelLSH
from npml_ros.hashing.spectral import LinearSpectralHashing

__all__ = [
    "AugmentedHashing",
    "HashIndex",
    "KernelLSH",
    "LinearSpectralHashing",
    "RandomHyperplanes",
]
