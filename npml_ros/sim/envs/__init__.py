"""Our Gymnasium environments. Importing this package registers them, and loads none."""

from npml_ros.rl.extra import require

ENVIRONMENTS = {
    "npml/Reach-v0": ("reach:Reach", 40),
    "npml/SwingingLoad-v0": ("swinging_load:SwingingLoad", 40),
}
"""Each id's module and class, and the steps in one of its episodes."""

for _name, (_entry, _steps) in ENVIRONMENTS.items():
    require("gymnasium").register(_name, f"{__name__}.{_entry}", max_episode_steps=_steps)
