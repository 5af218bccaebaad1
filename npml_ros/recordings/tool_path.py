"""A path for the tool, from a table."""

import os
from typing import NamedTuple

import numpy as np

from npml_ros.arrays import Array, Mask
from npml_ros.errors import InputError
from npml_ros.recordings import columns
from npml_ros.recordings.table import Table, read_table

_FARTHEST, _WIDEST = 100.0, 15.0
"""m: beyond these, from the sensor and across the path, the values are not metres."""


class ToolPoints(NamedTuple):
    """Points in the sensor's frame.

    Attributes:
        times: (n,), s from the first point, rising. None if the file has no time column.
        positions: (n, 3), m.
        quaternions: (n, 4), unit, as x, y, z, w. None if the file has none.
    """

    times: Array | None
    positions: Array
    quaternions: Array | None


def _refuse_first(table: Table, wrong: Mask, problem: str) -> None:
    if wrong.any():
        raise InputError(f"{table.source}, line {table.lines[wrong.argmax()]}: {problem}.")


def read_tool_path(path: str | os.PathLike[str], *, lengths: str | None = None) -> ToolPoints:
    """Read the columns x, y, z and, where present, time and qx, qy, qz, qw.

    An arm will follow this, so no row is ever skipped or mended: a bad one is an error.

    Args:
        lengths: The unit, such as "mm", where the header names none. The default is metres.
    """
    table = read_table(path)
    if not table.has_header and len(table.names) == 3:
        position = [0, 1, 2]
    else:
        position = columns.position_columns(table)
    quaternion, time = columns.quaternion_columns(table), columns.time_column(table)
    if not quaternion and (other := columns.other_orientation_columns(table)):
        raise InputError(
            f"{path} gives an orientation as {table.listing(other)}, but only a whole quaternion "
            "qx, qy, qz, qw is read. Convert those columns, or delete them."
        )
    table.require_numbers([*position, *quaternion, *([] if time is None else [time])])
    positions = columns.in_metres(table, position, lengths)
    if np.abs(positions).max() > _FARTHEST or np.ptp(positions, axis=0).max() > _WIDEST:
        raise InputError(
            f"{path} reaches {np.abs(positions).max():g} m, which no arm does. "
            "Give its unit, as in --lengths mm."
        )
    times = quaternions = None
    if time is not None:
        times = columns.in_seconds(table, time)
        _refuse_first(table, np.diff(times, prepend=-np.inf) <= 0, "the time does not rise")
        times = times - times[0]
    if quaternion:
        size = np.linalg.norm(table.values[:, quaternion], axis=1)
        _refuse_first(table, np.abs(size - 1) > 0.02, "the quaternion is not of length 1")
        quaternions = table.values[:, quaternion] / size[:, None]
    return ToolPoints(times, positions, quaternions)
