"""Predict a new gripper's grasps from 24 trials of its own and the trials of six others.

The trials are simulated. Three of the others have fingers like the new one; three use suction.
"""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, export_text

from npml_ros.transfer.trees import TreeTransferClassifier


def simulate_trials(kind, trials, rng):
    X = pd.DataFrame(
        {
            "force_n": rng.uniform(5, 40, trials),
            "mass_kg": rng.uniform(0.1, 1.5, trials),
            "roughness": rng.uniform(0, 1, trials),
            "speed": rng.uniform(0, 1, trials),
        }
    )
    scatter = rng.normal(rng.uniform(0.95, 1.05), 0.05, trials)
    if kind == "fingers":
        dropped, damaged = X.force_n < 20 * scatter * X.mass_kg, X.force_n > 30 * scatter
    else:
        dropped, damaged = X.roughness > 0.7 * scatter, X.speed > 0.7 * scatter
    return X, np.select([dropped, damaged], ["dropped", "damaged"], "held")


def main():
    rng = np.random.default_rng(0)
    kinds = ["fingers", "suction"] * 3
    sources = [simulate_trials(kind, 300, rng) for kind in kinds]
    X, y = simulate_trials("fingers", 1024, rng)
    few, later = (X[:24], y[:24]), (X[24:], y[24:])

    model = TreeTransferClassifier(sources).fit(*few)
    for index, (kind, similarity) in enumerate(zip(kinds, model.similarities_, strict=True)):
        verdict = "used" if index in model.used_ else "left out"
        print(f"Gripper {index} ({kind}): similarity {similarity:.2f}, {verdict}")
    alone = DecisionTreeClassifier(random_state=0).fit(*few)
    print(f"Accuracy alone: {alone.score(*later):.0%}")
    print(f"Accuracy with transfer: {model.score(*later):.0%}")

    # One shallow tree is less accurate, but can be read.
    readable = TreeTransferClassifier(sources, "sampling", tree=DecisionTreeClassifier(max_depth=2))
    print(export_text(readable.fit(*few).estimators_[0], feature_names=list(X)))


if __name__ == "__main__":
    main()
