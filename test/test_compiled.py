"""The cache of compiled code never serves what was built from other sources."""

import os
import subprocess
import sys

INNER = "from npml_ros.compiled import compiled\n@compiled\ndef inner():\n    return {}\n"
OUTER = """\
from npml_ros.compiled import compiled
from inner import inner
from limits import MOST
@compiled
def outer():
    return inner() + MOST
"""


def test_a_caller_is_rebuilt_when_what_it_imports_changes(tmp_path):
    (tmp_path / "outer.py").write_text(OUTER)
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    for value, most in ((1, 10), (2, 10), (2, 20)):
        (tmp_path / "inner.py").write_text(INNER.format(value))
        (tmp_path / "limits.py").write_text(f"MOST = {most}\n")
        command = [sys.executable, "-B", "-c", "import outer; print(outer.outer())"]
        assert int(subprocess.check_output(command, timeout=200, **options)) == value + most


def test_cached_code_runs_without_the_compiler(tmp_path):
    (tmp_path / "inner.py").write_text("import numpy as np\n" + INNER.format("len(np.empty(4))"))
    script = "import inner, sys; print(inner.inner(), 'numba.np.linalg' in sys.modules)"
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    command = [sys.executable, "-B", "-c", script]
    runs = [subprocess.check_output(command, timeout=200, **options).split() for _ in range(2)]
    assert runs == [[b"4", b"True"], [b"4", b"False"]]
