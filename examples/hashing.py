"""Search handwritten digits by short binary codes.

python examples/hashing.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from npml_ros.hashing import (
    AugmentedHashing,
    HashIndex,
    KernelLSH,
    LinearSpectralHashing,
    RandomHyperplanes,
)

BITS = [16, 24, 32, 48]

rows, queries, labels, query_labels = train_test_split(
    *load_digits(return_X_y=True), test_size=200, random_state=0
)
few_labels = np.where(np.random.default_rng(0).random(len(rows)) < 0.1, labels, -1)
true = cdist(queries, rows).argsort(axis=1)[:, :10]


def recall(found):
    return (true[:, :, None] == found[:, None]).any(axis=2).mean()


index = HashIndex(n_candidates=50).fit(rows)
distances, found = index.kneighbors(queries)
print(f"Index: finds {recall(found):.3f} of the 10 nearest, from 50 of {len(rows)} distances")

hashers = {
    "Random hyperplanes": RandomHyperplanes(random_state=0),
    "Kernel LSH, pre-images": KernelLSH(pre_images=True, random_state=0),
    "Linear spectral": LinearSpectralHashing(),
    "Linear spectral, rotated": LinearSpectralHashing(rotate=True),
    "Augmented, 10% labels": AugmentedHashing(LinearSpectralHashing()),
}
figure = Figure(figsize=(9, 4), layout="constrained")
left, right = figure.subplots(1, 2)
for name, hasher in hashers.items():
    recalls, precisions = [], []
    for bits in BITS:
        codes = hasher.set_params(n_bits=bits).fit_transform(rows, few_labels)
        order = cdist(hasher.transform(queries), codes, "hamming").argsort(axis=1)
        recalls.append(recall(order[:, :50]))
        precisions.append((labels[order[:, :150]] == query_labels[:, None]).mean())
    left.plot(BITS, recalls, "o-", label=name)
    right.plot(BITS, precisions, "o-")
left.set(xlabel="Bits", xticks=BITS, title="10 true neighbours found among 50 codes")
right.set(xlabel="Bits", xticks=BITS, title="Same digit among the nearest 150 codes")
left.legend()
picture = sys.argv[1] if len(sys.argv) > 1 else "hashing.png"
figure.savefig(picture)
print(f"Wrote {picture}")
