"""How to install an optional part, wherever the package itself came from."""

import shlex
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

_PGMPY_NEEDS = "huggingface_hub", "networkx", "statsmodels", "tqdm", "opt_einsum", "scikit-base"
_PGMPY = "pgmpy==1.1.2"
"""It asks for NumPy 2, but all that we use of it works on NumPy 1."""


def how_to_install(extra: str) -> str:
    """A sentence that ends in a command.

    It names the libraries themselves, since a wheel or a git URL leaves no folder to install from.
    """
    in_folder = f'pip install ".[{extra}]" in the npml_ros folder'
    with suppress(metadata.PackageNotFoundError):
        marked = (line.partition(";") for line in metadata.requires("npml_ros") or ())
        if wanted := [name.strip() for name, _, marker in marked if f'"{extra}"' in marker]:
            return f"Run {in_folder} or, from anywhere: {_command(extra, wanted)}"
    return f"Run {in_folder}."


def _command(extra: str, wanted: list[str]) -> str:
    steps = [wanted]
    if metadata.version("numpy").startswith("1."):  # ROS is built against it, so it must stay
        steps = [[*wanted, "numpy<2"]]
        if extra == "networks":
            steps = [[*_PGMPY_NEEDS, "numpy<2"], ["--no-deps", _PGMPY]]
    return " && ".join(shlex.join([*_installer(), *step]) for step in steps)


def _installer() -> list[str]:
    """For the environment that holds our libraries, which under ROS is not the running Python's."""
    libraries = Path(str(metadata.distribution("numba").locate_file("")))
    home = next((folder for folder in libraries.parents if (folder / "pyvenv.cfg").exists()), None)
    if home is None:
        return [sys.executable, "-m", "pip", "install"]
    python = str(home / "bin" / "python")
    if "\nuv = " in (home / "pyvenv.cfg").read_text():  # such an environment has no pip
        return ["uv", "pip", "install", "--python", python]
    return [python, "-m", "pip", "install"]
