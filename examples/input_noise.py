"""Recover sin x / x from samples whose inputs are noisy.

python examples/input_noise.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from npml_ros.gp import GPRegressor, HessianCorrected, Simex

INPUT_STD = 0.8

rng = np.random.default_rng(0)
true_x = rng.normal(0, 3, (1200, 1))
x = true_x + rng.normal(0, INPUT_STD, true_x.shape)
y = np.sinc(true_x[:, 0] / np.pi) + rng.normal(0, 0.05, len(x))

grid = np.linspace(-7, 7, 300)[:, None]
clean = np.sinc(grid[:, 0] / np.pi)
models = {
    "Plain GP": GPRegressor(),
    "Hessian correction": HessianCorrected(GPRegressor(), INPUT_STD),
    "SIMEX": Simex(GPRegressor(), INPUT_STD, random_state=0),
}

figure = Figure(figsize=(8, 4.5), layout="constrained")
axes = figure.subplots()
axes.plot(x, y, ".", color="0.8", markersize=3, label="Samples")
axes.plot(grid, clean, "k--", label="sin x / x")
for name, model in models.items():
    predicted = model.fit(x, y).predict(grid)
    print(f"{name}: mean error {np.abs(predicted - clean).mean():.3f}")
    axes.plot(grid, predicted, label=name)
mean, std = models["SIMEX"].predict(grid, return_std=True)
band = mean - 1.96 * std, mean + 1.96 * std
axes.fill_between(grid[:, 0], *band, color="C2", alpha=0.15, label="SIMEX, 95% band")
axes.set(xlim=(-7, 7), xlabel="x", ylabel="y", title=f"Inputs with noise of deviation {INPUT_STD}")
axes.legend()
picture = sys.argv[1] if len(sys.argv) > 1 else "input_noise.png"
figure.savefig(picture)
print(f"Wrote {picture}")
