"""Joint readings and tool measurements, from a table or a bag."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npml_ros.arrays import Array
from npml_ros.errors import InputError
from npml_ros.recordings import columns
from npml_ros.recordings.table import Table, read_table
from npml_ros.recordings.units import ANGLES, LENGTHS, factor, option_factor

_BAG_SUFFIXES = (".mcap", ".db3", ".bag")


@dataclass(frozen=True)
class Layout:
    """Where things are in a recording, and their units. What is None is found by its usual name.

    Attributes:
        joints: Columns, or a bag's joints, from the base to the tool.
        expected_joints: Used for `joints` if the recording has them all.
        orientation: False ignores any quaternion.
        tool_frame: The TF frame of the marker, seen from `sensor_frame` or else its parent.
    """

    joints: Sequence[str] | None = None
    expected_joints: Sequence[str] = ()
    position: Sequence[str] | None = None
    quaternion: Sequence[str] | None = None
    orientation: bool = True
    angles: str | None = None
    lengths: str | None = None
    joint_topic: str | None = None
    tool_topic: str | None = None
    tool_frame: str | None = None
    sensor_frame: str | None = None


@dataclass(frozen=True, eq=False)
class Recording:
    """In radians, metres and seconds. NaN is missing.

    Attributes:
        q: (m, joints). A column with no unit is taken for an angle.
        slide_scale: (joints,), what turns a column of `q` into metres if its joint proves to slide.
        position: (n, 3).
        quaternions: (n, 4), as x, y, z, w.
        times: (n,).
        joint_times: (m,), where the joints are a stream of their own. Otherwise m is n.
        notes: What was read, and what was left, in words.
    """

    joint_names: tuple[str, ...]
    q: Array
    slide_scale: Array
    position: Array
    quaternions: Array | None
    times: Array | None
    joint_times: Array | None
    frame: str
    notes: list[str]


def _joints_in(table: Table, layout: Layout, taken: Sequence[int | None]) -> list[int]:
    """The joints' columns, none of which is among those `taken`."""
    names = layout.joints
    if names is None and layout.expected_joints and all(map(table.matches, layout.expected_joints)):
        names = layout.expected_joints
    if names is None:
        names = [table.names[i] for i in columns.joint_columns(table, taken)]
    found = [table.column(name) for name in names]
    if len(set(found) - set(taken)) < len(found):
        raise InputError(
            f"--joints names a column twice, or one that is no joint: {', '.join(names)}."
        )
    return found


def _joint_values(table: Table, joints: Sequence[int], angles: str | None) -> tuple[Array, Array]:
    """(n, joints) in SI, and the angle's factor for each column that named no unit, or NaN."""
    factors, assumed = np.empty(len(joints)), np.full(len(joints), np.nan)
    shared = {table.units[i] for i in joints} & set(ANGLES)
    for at, i in enumerate(joints):
        if (unit := table.units[i]) in LENGTHS:
            factors[at] = LENGTHS[unit]
            continue
        if not unit and len(shared) == 1:
            unit = next(iter(shared))
        factors[at] = factor(table.names[i], unit, angles, ANGLES, "--angles")
        if not table.units[i]:
            assumed[at] = factors[at]
    return table.values[:, joints] * factors, assumed


def _usual_span(rows: Array) -> Array:
    """Of each column, without the highest and lowest tenth, and without rows that lack a value."""
    whole = np.flatnonzero(np.isfinite(rows).all(axis=1))
    some = rows[whole[:: 1 + len(whole) // 2000]] if len(whole) else np.zeros_like(rows[:1])
    return np.asarray(np.ptp(np.quantile(some, [0.1, 0.9], axis=0), axis=0))


def _slide_scale(q: Array, assumed: Array, position: Array) -> Array:
    """A slide moves the tool as far as it moves itself, which tells metres from millimetres."""
    room, travel = 3 * np.linalg.norm(_usual_span(position)), _usual_span(q) / assumed
    return np.nan_to_num(np.where(travel > max(room, 2.0), 1e-3, 1.0) / assumed, nan=1.0)


def _from_table(table: Table, layout: Layout) -> Recording:
    place, time = columns.position_columns(table, layout.position), columns.time_column(table)
    turn = columns.quaternion_columns(table, layout.quaternion) if layout.orientation else []
    joints = _joints_in(table, layout, [*place, *turn, time])
    q, assumed = _joint_values(table, joints, layout.angles)
    position, quaternions = columns.in_metres(table, place, layout.lengths), table.values[:, turn]
    times, joint_times = None if time is None else columns.in_seconds(table, time), None
    scale = _slide_scale(q, assumed, position)
    read, seen = np.isfinite(q).all(axis=1), np.isfinite(position).all(axis=1)
    if times is not None and 2 * (read & seen).sum() < seen.sum() and read.any():
        # Each topic was logged on rows of its own.
        seen &= np.isfinite(times)
        read &= np.isfinite(times)
        joint_times, first = np.unique(times[read], return_index=True)
        q = q[read][first]
        position, quaternions, times = position[seen], quaternions[seen], times[seen]
    notes = [f"Joints: {table.listing(joints)}. Tool: {table.listing(place + turn)}."]
    used = {*joints, *place, *turn, time}
    if unused := [i for i, name in enumerate(table.names) if name and i not in used]:
        notes.append(f"Columns not used: {table.listing(unused)}.")
    names = tuple(
        table.names[i] if table.has_header else f"joint_{at + 1}" for at, i in enumerate(joints)
    )
    return Recording(
        names, q, scale, position, quaternions if turn else None, times, joint_times, "", notes
    )


def read_joints(
    path: str | os.PathLike[str],
    names: Sequence[str],
    given: Sequence[str] | None,
    angles: str | None,
) -> tuple[Array, Array]:
    """A model's joints from a table, as `_joint_values` gives them. `given` are other headings."""
    table = read_table(path)
    joints = _joints_in(table, Layout(given, names), [columns.time_column(table)])
    found = [table.names[i] for i in joints]
    if len(found) != len(names) or (
        not given and any(a != b and a in names for a, b in zip(found, names, strict=True))
    ):
        raise InputError(
            f"The model's joints are {', '.join(names)}, but {path} gives {', '.join(found)}. "
            "Name its columns in the model's order with --joints."
        )
    table.require_numbers(joints)
    return _joint_values(table, joints, angles)


def read_recording(path: str | os.PathLike[str], layout: Layout | None = None) -> Recording:
    """Read a CSV file, or a bag given as its folder or one of its files."""
    file, layout = Path(path).expanduser(), layout or Layout()
    option_factor(layout.angles, ANGLES, "--angles")
    if file.name == "metadata.yaml":
        file = file.parent
    if file.is_dir() or file.suffix.lower() in _BAG_SUFFIXES:
        from npml_ros.recordings.bag import read_bag

        if layout.position or layout.quaternion:
            raise InputError(f"{path} is a bag, which has no columns. Name --tool-topic instead.")
        return read_bag(file, layout)
    if layout.joint_topic or layout.tool_topic or layout.tool_frame or layout.sensor_frame:
        raise InputError(f"{path} is a table, which has no topics or frames. Name its columns.")
    return _from_table(read_table(path), layout)
