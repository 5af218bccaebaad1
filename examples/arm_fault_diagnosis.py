"""Diagnose faults on a new arm from 40 shifts of its own log and the logs of a fleet.

Every log is simulated. One "arm" of the fleet has a miswired logger, and is found out.
"""

import numpy as np
import pandas as pd
from pgmpy.inference import VariableElimination

from npml_ros.transfer.networks import learn_network

FAULTS = {"worn_gear": 0.2, "slack_cable": 0.15, "blocked_fan": 0.15}
# Each symptom's causes, with the chance that the cause alone brings it on.
SYMPTOMS = {
    "high_current": {"worn_gear": 0.6, "heavy_load": 0.7},
    "hot_motor": {"high_current": 0.6, "blocked_fan": 0.85},
    "vibration": {"worn_gear": 0.8},
    "backlash": {"worn_gear": 0.5, "slack_cable": 0.8},
    "sag": {"slack_cable": 0.8, "heavy_load": 0.3},
    "tracking_error": {"backlash": 0.8},
    "hot_cabinet": {"blocked_fan": 0.75},
}


def simulate_log(shifts, seed):
    """One row per shift. Each arm has the same mechanisms, at somewhat different strengths."""
    rng = np.random.default_rng(seed)
    log = {}
    for name, chance in {**FAULTS, "heavy_load": 0.4}.items():
        log[name] = rng.random(shifts) < chance * rng.uniform(0.8, 1.2)
    for name, causes in SYMPTOMS.items():
        log[name] = rng.random(shifts) < 0.04
        for cause, strength in causes.items():
            log[name] |= log[cause] & (rng.random(shifts) < strength * rng.uniform(0.85, 1.15))
    return pd.DataFrame(log)


def share_of_faults_found(network, log):
    """Of the faults in the log, how many the symptoms make more likely than not."""
    inference, found = VariableElimination(network), 0
    for symptoms, shifts in log.groupby(list(SYMPTOMS)):
        evidence = dict(zip(SYMPTOMS, symptoms, strict=True))
        beliefs = inference.query(list(FAULTS), evidence, joint=False, show_progress=False)
        found += sum(shifts[f].sum() for f in FAULTS if beliefs[f].get_value(**{f: True}) > 0.5)
    return found / log[list(FAULTS)].to_numpy().sum()


def main():
    fleet = [simulate_log(1000, seed) for seed in (1, 2, 3, 4)]
    fleet[2] = fleet[2].drop(columns="vibration")  # An older arm has no accelerometer.
    fleet[3].columns = np.roll(fleet[3].columns, 3)  # A miswired logger.
    log = simulate_log(440, seed=0)
    first_shifts, later_shifts = log[:40], log[40:]

    network = learn_network(first_shifts, fleet)
    report = network.graph["transfer"]
    for arm, similarity in enumerate(report.similarities):
        print(f"Arm {arm} explains {max(similarity.explained, 0):.0%} of the new arm's dependence.")
    print(report)

    evidence = {"tracking_error": True, "sag": True, "vibration": False}
    print(f"Given {evidence}:")
    for fault in FAULTS:
        belief = VariableElimination(network).query([fault], evidence, show_progress=False)
        print(f"  {fault}: {belief.get_value(**{fault: True}):.0%}")

    for name, model in (("alone", learn_network(first_shifts)), ("with the fleet", network)):
        print(f"Later faults found, {name}: {share_of_faults_found(model, later_shifts):.0%}")


if __name__ == "__main__":
    main()
