"""An arm's parameter file, read and checked before any node starts."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from npml_ros.control.settings import ArmSettings

DEFAULT_NAMESPACE = "/npml"


@dataclass(frozen=True)
class Config:
    """One arm."""

    settings: ArmSettings
    namespace: str = DEFAULT_NAMESPACE
    use_sim_time: bool = False


def read_config(path: Path, namespace: str = "") -> Config:
    """Open a ROS parameter file. A `namespace` overrides the file's."""
    values = yaml.safe_load(path.read_bytes())["/**"]["ros__parameters"]
    use_sim_time = bool(values.pop("use_sim_time", False))
    return Config(ArmSettings.from_mapping(values), namespace or DEFAULT_NAMESPACE, use_sim_time)
