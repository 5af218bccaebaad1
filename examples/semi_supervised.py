"""Separate two moons from three labels each.

python examples/semi_supervised.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.svm import SVC

from npml_ros.semi_supervised import LabelPropagation, LaplacianRLS, TransductiveSVM

x, y = make_moons(400, noise=0.08, random_state=0)
test_x, test_y = make_moons(400, noise=0.08, random_state=1)
known = np.concatenate([np.flatnonzero(y == label)[:3] for label in (0, 1)])
labels = np.full(len(y), -1)
labels[known] = y[known]

models = {
    "SVM on the labels alone": SVC(C=10).fit(x[known], y[known]),
    "LabelPropagation": LabelPropagation().fit(x, labels),
    "LaplacianRLS": LaplacianRLS().fit(x, labels),
    "TransductiveSVM": TransductiveSVM().fit(x, labels),
}

grid = np.mgrid[-1.5:2.5:120j, -1:1.5:80j]
figure = Figure(figsize=(9, 6), layout="constrained")
for axes, (name, model) in zip(figure.subplots(2, 2).flat, models.items(), strict=True):
    accuracy = model.score(test_x, test_y)
    print(f"{name}: held-out accuracy {accuracy:.3f}")
    regions = model.predict(grid.reshape(2, -1).T).reshape(grid.shape[1:])
    axes.contourf(*grid, regions, [-0.5, 0.5, 1.5], colors=["C0", "C1"], alpha=0.2)
    axes.plot(*x.T, ".", color="0.5", markersize=3)
    axes.scatter(*x[known].T, 70, [f"C{label}" for label in y[known]], edgecolors="k", zorder=3)
    axes.set(title=f"{name}: {accuracy:.0%}", xticks=[], yticks=[], aspect="equal")
picture = sys.argv[1] if len(sys.argv) > 1 else "semi_supervised.png"
figure.savefig(picture)
print(f"Wrote {picture}")
