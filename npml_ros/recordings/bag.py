"""Joints and the measured tool from a rosbag2 recording, with no ROS installed."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from npml_ros.arrays import Array
from npml_ros.errors import InputError, NpmlError
from npml_ros.recordings.recording import Layout, Recording
from npml_ros.recordings.streams import joint_streams, pose_streams, tf_streams
from npml_ros.recordings.transforms import Poses, looked_up
from npml_ros.recordings.units import ANGLES, LENGTHS, option_factor

_JOINT_TYPES, _TF_TYPES = ("JointState",), ("TFMessage",)
_TOOL_TYPES = (
    "PoseStamped",
    "PointStamped",
    "TransformStamped",
    "PoseWithCovarianceStamped",
    "Odometry",
)
_COMMAND = re.compile(r"target|reference|goal|command|cmd|desired|setpoint|initialpose|clicked")
_NOT_THE_ARM = re.compile(r"finger|gripper|knuckle|hand|thumb|jaw|wheel|caster", re.IGNORECASE)
_OTHER_CLOCK = 0.9
"""s: stamps further apart than this, for the same time of arrival, come from two clocks."""


def _topics(reader: AnyReader, types: Sequence[str]) -> list[str]:
    kinds = ((c.topic, c.msgtype.rpartition("/")[2], c.msgcount) for c in reader.connections)
    return sorted({topic for topic, kind, count in kinds if kind in types and count})


def _chosen(topics: list[str], name: str | None, option: str) -> str | None:
    """The topic that was named, or the only one that is no command."""
    if name is None and len(found := [t for t in topics if not _COMMAND.search(t.lower())]) < 2:
        return found[0] if found else None
    for topic in topics:
        if topic.lstrip("/") == (name or "joint_states").lstrip("/"):
            return topic
    raise InputError(
        f"The bag has {'several topics' if name is None else f'no topic {name}'} for {option}. "
        f"Choose from: {', '.join(topics) or 'none of a suitable type'}."
    )


def _read_joints(
    reader: AnyReader, topic: str, layout: Layout
) -> tuple[list[str], Array, Array, float]:
    """Publishers may each send some of the joints, in any order."""
    streams = joint_streams(reader, topic)
    present = list(dict.fromkeys(name for sent in streams for name in sent))
    expected = layout.expected_joints if set(layout.expected_joints) <= set(present) else ()
    names = list(layout.joints or expected or [n for n in present if not _NOT_THE_ARM.search(n)])
    if not names or not set(names) <= set(present):
        raise InputError(
            f"Name the arm's joints with --joints. {topic} has: {', '.join(present) or 'none'}."
        )
    ranked = sorted(streams, key=lambda sent: (len(set(sent) & set(names)), streams[sent].count))
    columns = {sent: streams[sent].columns() for sent in ranked}
    times, _, delay = columns[ranked[-1]]
    q = np.empty((len(times), len(names)))
    for at, name in enumerate(names):
        sent = next(sent for sent in reversed(ranked) if name in sent)
        q[:, at] = np.interp(times, columns[sent][0], columns[sent][1][:, sent.index(name)])
    return names, times, q, delay


def _read_tool(reader: AnyReader, layout: Layout) -> tuple[str, Poses, float]:
    """Where it came from, its poses, and how long after its stamp each arrived."""
    tf_topics, topic = _topics(reader, _TF_TYPES), None
    if not layout.tool_frame and f"/{(layout.tool_topic or '').lstrip('/')}" not in tf_topics:
        topic = _chosen(_topics(reader, _TOOL_TYPES), layout.tool_topic, "--tool-topic")
    streams = pose_streams(reader, topic) if topic else tf_streams(reader, tf_topics)
    columns = {frames: stream.columns() for frames, stream in streams.items()}
    tree = {child: Poses(parent, *found[:2]) for (child, parent), found in columns.items()}
    if topic is None:
        source, poses = looked_up(tree, layout.tool_frame, layout.sensor_frame)
    else:
        source, poses = topic, tree[topic]
    if len(parents := [parent for child, parent in columns if child == source]) > 1:
        raise InputError(f"{source} is given in several frames: {', '.join(parents)}. Keep one.")
    if topic and layout.sensor_frame and layout.sensor_frame.lstrip("/") != poses.parent:
        raise InputError(f"{topic} is in the frame {poses.parent}. --sensor-frame is for TF alone.")
    delay = next(found[2] for found in columns.values() if found[0] is poses.times)
    return source if topic else f"the TF frame {source}", poses, delay


def _read(reader: AnyReader, layout: Layout) -> Recording:
    topic = _chosen(_topics(reader, _JOINT_TYPES), layout.joint_topic, "--joint-topic")
    if topic is None:
        has = ", ".join(reader.topics) or "no topics"
        raise InputError(f"The bag has no sensor_msgs/JointState messages. It has: {has}.")
    source, tool, tool_delay = _read_tool(reader, layout)
    names, joint_times, q, joint_delay = _read_joints(reader, topic, layout)
    notes, times = [f"Joints: {', '.join(names)}, from {topic}. Tool: {source}."], tool.times
    if abs(tool_delay - joint_delay) > _OTHER_CLOCK:
        times = times + (tool_delay - joint_delay)
        notes.append(
            f"The tool's stamps are {joint_delay - tool_delay:+.3f} s from the joints' clock, so "
            "the two were aligned by time of arrival. Synchronise the clocks before tracking."
        )
    angle = option_factor(layout.angles, ANGLES, "--angles")
    position = tool.values[:, :3] * option_factor(layout.lengths, LENGTHS, "--lengths")
    quaternions = tool.values[:, 3:] if layout.orientation else None
    slide_scale = np.full(len(names), 1 / angle)
    return Recording(
        tuple(names),
        q * angle,
        slide_scale,
        position,
        quaternions,
        times,
        joint_times,
        tool.parent,
        notes,
    )


def read_bag(path: Path, layout: Layout) -> Recording:
    """Read a bag's folder, or one `.mcap` or `.db3` file."""
    files = [path]
    if path.is_dir() and not (path / "metadata.yaml").exists():
        # A recorder that was killed leaves its files, but no metadata.
        files = sorted([*path.glob("*.mcap"), *path.glob("*.db3")])
        if not files:
            raise InputError(f"{path} is a folder with no bag in it. Name a CSV file or a bag.")
    try:
        with AnyReader(files, default_typestore=get_typestore(Stores.LATEST)) as reader:
            return _read(reader, layout)
    except NpmlError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # damage surfaces from SQLite, zstd, YAML and struct alike
        raise InputError(
            f"Cannot read the bag {path}: {error}. If it was cut short, `ros2 bag reindex` or "
            "`mcap recover` may mend it."
        ) from None
