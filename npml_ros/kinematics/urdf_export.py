"""Writing what a model has learned into a URDF, as far as a URDF can hold it.

Each joint's origin is fitted to the model's predictions over the recorded poses, and moves no
further from the drawing than that needs. Link frames, and so meshes and inertias, stay in place.
"""

from dataclasses import replace
from typing import NamedTuple
from xml.dom import minidom

import numpy as np
from scipy.spatial.transform import Rotation

from npml_ros.arrays import Array
from npml_ros.errors import InputError
from npml_ros.kinematics.links import joint_motion
from npml_ros.kinematics.model import ArmModel
from npml_ros.kinematics.nominal import LINK_SHIFT, LINK_TURN, matched_arm, placed
from npml_ros.kinematics.samples import Samples
from npml_ros.kinematics.urdf import Joint, Urdf, chain_of
from npml_ros.kinematics.verdict import MOST_ERROR, Score

SENSOR_LINK, MARKER_LINK = "npml_sensor", "npml_marker"
_MOST_SHIFT, _MOST_TURN = 0.05, 0.1
"""m and rad: a correction beyond these means another arm, or other conventions."""


class Export(NamedTuple):
    """A calibrated description.

    Attributes:
        text: The URDF, with links added for the sensor and the marker.
        lost: Its distance from the full model over the recorded poses.
        nominal: The same for the URDF as it was, once registered.
        corrections: For each joint that was changed, by how many metres and radians.
        notes: What the user should know.
    """

    text: str
    lost: Score
    nominal: Score
    corrections: dict[str, tuple[float, float]]
    notes: list[str]


def _transform(rotation: Array, translation: Array) -> Array:
    return np.block([[rotation, translation[:, None]], [np.zeros(3), 1.0]])


def _frames(path: list[Joint], q: Array) -> list[Array]:
    """Each joint's origin, (n, 4, 4) in the first one's parent. The last joint must be fixed."""
    frame, frames, columns = np.tile(np.eye(4), (len(q), 1, 1)), [], iter(q.T)
    for joint in path:
        frames.append(frame := frame @ joint.origin)
        if joint.driven:
            frame = frame @ joint_motion(joint, next(columns))
    return frames


def _corrected(
    path: list[Joint], samples: Samples, lever: float, floor: float
) -> tuple[list[Joint], Array]:
    """Gauss-Newton on the origins of the sensor, the marker and every driven joint but one."""
    driven = [i for i, joint in enumerate(path) if joint.driven]
    # Moving the first joint would be the same as moving the sensor.
    free = [0, *driven[1:], len(path) - 1]
    prior = np.tile(np.repeat([LINK_TURN, LINK_SHIFT], 3), (len(free), 1))
    prior[[0, -1]] = 1.0
    total, path = np.zeros(prior.shape), list(path)
    for _ in range(12):
        frames = _frames(path, samples.q)
        tool = frames[-1][:, :3, 3]
        errors = samples.errors(tool, frames[-1][:, :3, :3], lever)
        slopes = np.zeros((len(samples), 6, len(free), 6))
        for at, i in enumerate(free):
            axes, arm = frames[i][:, :3, :3], tool - frames[i][:, :3, 3]
            slopes[:, :3, at, :3] = np.cross(axes, arm[:, :, None], axis=1)
            slopes[:, :3, at, 3:], slopes[:, 3:, at, :3] = axes, lever * axes
        # What a URDF cannot hold is smooth, so many rows tell no more than a few dozen.
        noise = max(float(np.sqrt((errors**2).mean())), floor) * np.sqrt(max(len(samples) / 100, 1))
        design = slopes[:, : samples.outputs].reshape(errors.size, -1) * prior.ravel() / noise
        pull = design.T @ errors.ravel() / noise - (total / prior).ravel()
        step = prior * np.linalg.solve(design.T @ design + np.eye(prior.size), pull).reshape(-1, 6)
        total += step
        for i, change in zip(free, step, strict=True):
            shift = _transform(Rotation.from_rotvec(change[:3]).as_matrix(), change[3:])
            path[i] = replace(path[i], origin=path[i].origin @ shift)
    return path, np.linalg.norm(total[1:-1].reshape(-1, 2, 3), axis=2)


def _written(urdf: Urdf, changed: list[Joint], added: list[Joint]) -> str:
    """The description with these origins. A DOM keeps its comments and its namespace prefixes."""
    document = minidom.parseString(urdf.text)
    robot = document.documentElement
    assert robot is not None

    def children(parent: minidom.Element, tag: str) -> list[minidom.Element]:
        return [node for node in parent.getElementsByTagName(tag) if node.parentNode is parent]

    def append(parent: minidom.Element, tag: str, **attributes: str) -> minidom.Element:
        element = document.createElement(tag)
        for name, value in attributes.items():
            element.setAttribute(name, value)
        return parent.appendChild(element)

    for joint in added:
        for old in children(robot, "link") + children(robot, "joint"):
            if old.getAttribute("name") in (joint.name, joint.child):
                robot.removeChild(old)
        append(robot, "link", name=joint.child)
        element = append(robot, "joint", name=joint.name, type="fixed")
        append(element, "parent", link=joint.parent)
        append(element, "child", link=joint.child)
        robot.appendChild(document.createTextNode("\n"))
    elements = {element.getAttribute("name"): element for element in children(robot, "joint")}
    for joint in changed + added:
        element = elements[joint.name]
        origin = next(iter(children(element, "origin")), None) or append(element, "origin")
        # Yaw first: roll then takes up its error, however near a right angle the pitch is.
        turn = joint.origin[:3, :3]
        yaw = np.arctan2(turn[1, 0], turn[0, 0])
        rest = Rotation.from_euler("z", -yaw).as_matrix() @ turn
        rpy = np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw
        for name, values in (("xyz", joint.origin[:3, 3]), ("rpy", rpy)):
            origin.setAttribute(name, " ".join(f"{round(value, 9) + 0:.10g}" for value in values))
    return document.toxml() + "\n"


def export_urdf(model: ArmModel, urdf: Urdf) -> Export:
    """Fit the URDF's joint origins to the model."""
    if model.chain.is_bare or model.evidence is None:
        raise InputError("This model has no chain, or none of its poses. Fit one with `npml fit`.")
    path, order = matched_arm(urdf, model.joint_names)
    if path[-1].child == MARKER_LINK:
        path.pop()
    q, notes = model.evidence.joints_when_measured(model.latency), []
    position, rotation = model.predict_pose(q, np.zeros_like(q))
    travelled = model.predict(q, model.evidence.direction)
    whole = model.chain.coupling.round()
    if (np.abs(whole).sum(axis=1) != 1).any():
        if not np.allclose(whole.diagonal(), 1):
            raise InputError(
                "The model's joints are both coupled and out of order. Fit it again in order."
            )
        q = q @ whole.T
        notes.append(
            "The driver reports some joints coupled. The URDF's joints are the angles between "
            "neighbouring links, so readings must be converted before they are used with it."
        )
    samples = Samples.visited(
        q.take(order, axis=1), position, rotation if model.has_orientation else None
    )
    place = placed(chain_of(path), samples)

    def fixed(link: str, parent: str, origin: Array) -> Joint:
        return replace(
            path[0], name=f"{link}_joint", type="fixed", parent=parent, child=link, origin=origin
        )

    sensor = fixed(SENSOR_LINK, path[0].parent, _transform(place.rotation, place.translation))
    marker = fixed(MARKER_LINK, path[-1].child, _transform(place.marker_rotation, place.marker))
    before = [sensor, *path, marker]
    after, sizes = _corrected(before, samples, model.lever, model.residual.noise / 10)
    nominal, lost = (
        Score.of(np.linalg.norm(_frames(joints, samples.q)[-1][:, :3, 3] - travelled, axis=1))
        for joints in (before, after)
    )
    workspace = np.linalg.norm(np.ptp(position, axis=0))
    if lost.mean > MOST_ERROR * workspace or (sizes > [_MOST_TURN, _MOST_SHIFT]).any():
        raise InputError(
            f"The URDF is not of this arm: it misses the model by {1e3 * nominal.mean:.0f} mm, "
            "and no small correction mends that. Look for a joint that is reversed, offset or out "
            "of order."
        )
    changed = [joint for joint in after if joint.driven][1:]
    added = [replace(after[0], origin=np.linalg.inv(after[0].origin).astype(float)), after[-1]]
    corrections = {
        j.name: (float(m), float(rad)) for j, (rad, m) in zip(changed, sizes, strict=True)
    }
    return Export(_written(urdf, changed, added), lost, nominal, corrections, notes)
