"""Tables and bags: the right columns, topics and frames, in the right units."""

import numpy as np
import pytest
from bags import joint_state, point, pose, transforms, write_bag
from scipy.spatial.transform import Rotation

from npml_ros.errors import InputError
from npml_ros.recordings.recording import Layout, read_recording

TIMES = 100 + np.arange(6) / 10


def table(tmp_path, header, **layout):
    """Column i holds i + 1 in its first row."""
    width = header.count(",") + 1
    rows = [",".join(f"{i + 1 + row / 10}" for i in range(width)) for row in range(3)]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    return read_recording(tmp_path / "a.csv", Layout(**layout))


@pytest.mark.parametrize(
    ("header", "names", "first_row"),
    [
        ("q1,q2,x,y,z", "q1 q2", [1, 2, 3, 4, 5]),
        ("Z,Y,X,joint_10,joint_9,seq", "joint_9 joint_10", [5, 4, 3, 2, 1]),
        ("time,R_SFE,R_EB,x,y,z", "R_SFE R_EB", [2, 3, 4, 5, 6]),
        ("rail,j1,j2,mass,j1_vel,j2_vel,tcp_x,tcp_y,tcp_z", "rail j1 j2", [1, 2, 3, 7, 8, 9]),
        (
            "pan,wrist_1_joint,wrist_2_joint,posX,posY,posZ,vx,vy,vz",
            "pan wrist_1_joint wrist_2_joint",
            [1, 2, 3, 4, 5, 6],
        ),
        ("q[0],q[1],dq[0],dq[1],x,y,z,rx,ry,rz", "q[0] q[1]", [1, 2, 5, 6, 7]),
        (",a1,a2,pose.position.x,pose.position.y,pose.position.z", "a1 a2", [2, 3, 4, 5, 6]),
        ("j1 (mm),j2_deg,x [cm],y [cm],z [cm]", "j1 j2", [1e-3, np.radians(2), 0.03, 0.04, 0.05]),
    ],
)
def test_columns_are_found_by_their_usual_names(tmp_path, header, names, first_row):
    recording = table(tmp_path, header)
    assert recording.joint_names == tuple(names.split())
    np.testing.assert_allclose(np.append(recording.q[0], recording.position[0]), first_row)


def test_options_name_columns_and_units(tmp_path):
    options = {"joints": ["B", "a"], "position": "ecd", "angles": "deg", "lengths": "mm"}
    recording = table(tmp_path, "a,b,c,d,e", **options)
    np.testing.assert_allclose(recording.q[0], np.radians([2, 1]))
    np.testing.assert_allclose(recording.position[0], [0.005, 0.003, 0.004])


@pytest.mark.parametrize(
    ("header", "layout", "message"),
    [
        ("q1,q2,a,b,c", {}, "--position"),
        ("q1,q2,a_x,a_y,a_z,b_x,b_y,b_z", {}, "several sets"),
        ("actual_q1,actual_q2,target_q1,target_q2,x,y,z", {}, "--joints"),
        ("q1,q1,q2,x,y,z", {}, "more than one column"),
        ("q1,q2,x,y,z", {"joints": ["q1", "q3"]}, "no column q3"),
        ("q1,q2,x,y,z", {"joints": ["q1", "x"]}, "no joint"),
        ("q1,q2,x [mm],y,z", {"lengths": "m"}, "Drop the option"),
        ("q1,q2,x,y,z", {"angles": "turns"}, "Choose from: "),
    ],
)
def test_what_is_ambiguous_is_asked(tmp_path, header, layout, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, header, **layout)


def test_topics_logged_on_separate_rows_become_two_streams(tmp_path):
    (tmp_path / "a.csv").write_text("t,a,b,x,y,z\n0,1,2,,,\n0.1,,,3,4,5\n0.2,6,7,,,\n0.3,,,8,9,1\n")
    recording = read_recording(tmp_path / "a.csv")
    assert recording.joint_times.tolist() == [0, 0.2] and recording.times.tolist() == [0.1, 0.3]
    assert recording.q.tolist() == [[1, 2], [6, 7]] and recording.position[1].tolist() == [8, 9, 1]


def joints():
    for i, time in enumerate(TIMES):
        order = slice(None, None, 1 if i % 2 == 0 else -1)
        yield "/joint_states", time, joint_state(time, ["b", "a"][order], [i, -i][order])
        yield "/joint_states", time, joint_state(time, ["left_finger"], [0.01])


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("message", [pose, point])
def test_a_bag_matches_joints_by_name(tmp_path, storage, message):
    tool = [("/mocap", time, message(time - 0.05, "world", [time, 0, 1])) for time in TIMES]
    targets = [("/npml/target", TIMES[0], pose(TIMES[0], "world", [0, 0, 0]))]
    bag = write_bag(tmp_path / "bag", [*joints(), *tool, *targets], storage)
    for source in (bag, next(bag.glob("bag*"))):
        recording = read_recording(source)
        assert (recording.joint_names, recording.frame) == (("b", "a"), "world")
        np.testing.assert_allclose(recording.q, np.outer(range(6), [1, -1]))
        np.testing.assert_allclose(recording.times, recording.joint_times - 0.05)
        np.testing.assert_allclose(recording.position[:, 0], TIMES)


def test_tf_is_composed_between_any_two_frames(tmp_path):
    quarter = Rotation.from_euler("z", 90, degrees=True).as_quat()
    fixed = [("world", "camera", [1, 0, 0], quarter), ("tag", "tip", [0, 2, 0], [0, 0, 0, 1])]
    messages = [("/tf_static", TIMES[0], transforms(0, fixed))]
    for time in TIMES:
        moving = [("camera", "tag", [time, 0, 0], quarter), ("base", "link", [0, 0, 1], quarter)]
        messages.append(("/tf", time, transforms(time, moving)))
    bag = write_bag(tmp_path / "bag", [*joints(), *messages])
    found = read_recording(bag)
    assert found.frame == "camera" and found.position[0].tolist() == [100, 0, 0]
    tip = read_recording(bag, Layout(tool_frame="tip", sensor_frame="world"))
    np.testing.assert_allclose(
        tip.position, np.outer(TIMES - 2, [0, 1, 0]) + np.array([1, 0, 0]), atol=1e-9
    )
    np.testing.assert_allclose(np.abs(tip.quaternions[0]), [0, 0, 1, 0], atol=1e-9)
    for layout, message in (
        (Layout(tool_frame="link"), "comes from the joints"),
        (Layout(tool_frame="tip", sensor_frame="base"), "does not connect"),
        (Layout(tool_frame="hand"), "frames are: camera, link"),
    ):
        with pytest.raises(InputError, match=message):
            read_recording(bag, layout)


def test_a_sensor_on_another_clock_is_aligned_by_arrival(tmp_path):
    tool = [("/mocap", time, point(time - 90, "world", [time, 0, 1])) for time in TIMES]
    recording = read_recording(write_bag(tmp_path / "bag", [*joints(), *tool]))
    np.testing.assert_allclose(recording.times, TIMES)
    assert "-90.000 s" in recording.notes[1]


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_bad_bags_get_clear_errors(tmp_path, storage):
    tools = [(topic, 100.0, pose(100.0, "world", [0, 0, 1])) for topic in ("/a", "/b")]
    bag = write_bag(tmp_path / "bag", [*joints(), *tools], storage)
    with pytest.raises(InputError, match=r"--tool-topic\. Choose from: /a, /b"):
        read_recording(bag)
    with pytest.raises(InputError, match="has: b, a, left_finger"):
        read_recording(bag, Layout(joints=["c"], tool_topic="a"))
    with pytest.raises(InputError, match="no sensor_msgs/JointState"):
        read_recording(write_bag(tmp_path / "other", tools, storage))
    file = next(bag.glob("bag*"))
    file.write_bytes(file.read_bytes()[:700])
    with pytest.raises(InputError, match="Cannot read the bag"):
        read_recording(bag, Layout(tool_topic="a"))


def test_messages_of_one_length_are_not_mistaken_for_each_other(tmp_path):
    """Zeros, repeats and names of equal length are what could mislead the reader's shortcut."""
    rng, times = np.random.default_rng(0), 100 + np.arange(200) / 10
    q, x = (rng.choice([0.0, 0.0, 1.0, 0.25, np.pi], (200, 3)) for _ in range(2))
    messages = [("/tool", t, point(t, "w", row)) for t, row in zip(times, x, strict=True)]
    for time, row in zip(times, q, strict=True):
        order = rng.permutation(3) if rng.random() < 0.2 else np.arange(3)
        state = joint_state(time, ["abc"[i] for i in order], row[order])
        state.velocity = rng.choice([0.0, 1.0], 3) if rng.random() < 0.5 else row[order]
        messages.append(("/joint_states", time, state))
    found = read_recording(write_bag(tmp_path / "bag", messages), Layout(joints="abc"))
    assert (found.q == q).all() and (found.position == x).all()
    np.testing.assert_allclose([found.times, found.joint_times], [times, times], rtol=1e-14)
