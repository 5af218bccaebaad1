"""Tables that the reader, and a spreadsheet, can open."""

import csv
import io
from collections.abc import Sequence

import numpy as np

from npml_ros.arrays import Array


def csv_text(names: Sequence[str], rows: Array) -> str:
    """A header and (n, columns) numbers."""
    text = io.StringIO()
    # A spreadsheet would run a name that starts like a formula.
    safe = [f"'{name}" if name[:1] in "=+-@" else name for name in names]
    csv.writer(text, lineterminator="\n").writerow(safe)
    np.savetxt(text, rows, fmt="%.7f", delimiter=",")
    return text.getvalue()
