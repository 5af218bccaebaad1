"""`python -m npml_ros.cli` is `npml`."""

from npml_ros.cli import main

main()
