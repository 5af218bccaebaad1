"""Learn when a stalled fan leads to a shutdown, from 30 runs of a new drive and 800 of an old one.

The runs are simulated. Times are minutes from switching on; an empty cell means "never".
"""

import numpy as np
import pandas as pd
from pgmpy.inference import VariableElimination

from npml_ros.transfer.networks import learn_temporal_network, temporal_log_likelihood, to_states


def simulate_runs(runs, rng):
    def event(chance, start, stop):
        return np.where(rng.random(runs) < chance, rng.uniform(start, stop, runs), np.nan)

    stall = event(0.6, 0, 20)
    early = stall < 8
    alarm = event(
        np.where(np.isnan(stall), 0.1, 0.9), np.where(early, 20, 35), np.where(early, 35, 60)
    )
    shutdown = event(np.select([alarm < 35, alarm >= 35], [0.9, 0.3], 0.03), 60, 90)
    return pd.DataFrame({"fan_stall": stall, "heat_alarm": alarm, "shutdown": shutdown})


def main():
    rng = np.random.default_rng(0)
    new_drive, old_drive, later = (simulate_runs(runs, rng) for runs in (30, 800, 1000))

    network = learn_temporal_network(new_drive, [old_drive])
    print(network.graph["transfer"])
    print("Arcs:", sorted(network.edges))
    for event, intervals in network.graph["intervals"].items():
        print(f"{event}: {', '.join(intervals.labels)}")

    stalls = pd.DataFrame({"fan_stall": [3, 15, None]})
    for evidence in to_states(network, stalls).to_dict("records"):
        belief = VariableElimination(network).query(["shutdown"], evidence, show_progress=False)
        print(
            f"Chance of a shutdown given {evidence}: {1 - belief.get_value(shutdown='never'):.0%}"
        )

    for name, model in (("alone", learn_temporal_network(new_drive)), ("with transfer", network)):
        print(f"Log-likelihood of a later run, {name}: ", end="")
        print(f"{temporal_log_likelihood(model, later).mean():.2f}")


if __name__ == "__main__":
    main()
