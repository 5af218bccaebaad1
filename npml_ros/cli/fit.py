"""`npml fit`."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from npml_ros.cli.model_options import (
    Angles,
    Energy,
    Joints,
    Lengths,
    check_outputs,
    checked_energy,
    names_in,
    progress_bar,
)
from npml_ros.errors import FitError, InputError
from npml_ros.files import same_file


def _in_bags(text: str) -> typer.models.OptionInfo:
    return typer.Option(help=text, rich_help_panel="Bags")


def fit(
    data: Annotated[Path, typer.Argument(help="A CSV file or a rosbag2.", show_default=False)],
    test: Annotated[
        Path | None, typer.Option(help="Another recording, used only to score.")
    ] = None,
    joints: Joints = None,
    position: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="The position's columns.")
    ] = None,
    quaternion: Annotated[
        str | None, typer.Option(metavar="X,Y,Z,W", help="The orientation's columns.")
    ] = None,
    orientation: Annotated[bool, typer.Option(help="Learn it, where the recording has it.")] = True,
    angles: Angles = None,
    lengths: Lengths = None,
    urdf: Annotated[Path | None, typer.Option(help="A URDF or xacro file to start from.")] = None,
    sibling: Annotated[
        Path | None, typer.Option(help="Or a model of the same kind of arm. It is not changed.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Where to save the model (.npz).")] = None,
    report: Annotated[Path | None, typer.Option(help="Where to save an HTML report.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only a JSON object.")] = False,
    joint_noise: Annotated[
        str,
        typer.Option(
            metavar="STD[,…]",
            help="Correct for this noise in the joints' readings, in the unit of --angles.",
        ),
    ] = "0",
    chain: Annotated[bool, typer.Option(help="--no-chain fits a GP alone.")] = True,
    energy: Energy = "model",
    budget: Annotated[int, typer.Option(help="Most basis points in the GP.")] = 300,
    seed: Annotated[int, typer.Option(help="For the geometry search.")] = 0,
    joint_topic: Annotated[str | None, _in_bags("The JointState topic.")] = None,
    tool_topic: Annotated[str | None, _in_bags("The measured pose or point.")] = None,
    tool_frame: Annotated[
        str | None, _in_bags("Take the tool from TF: the marker's frame.")
    ] = None,
    sensor_frame: Annotated[str | None, _in_bags("The TF frame to express it in.")] = None,
) -> None:
    """Learn an arm from a recording, and say how good the model is."""
    check_outputs([out, report], [data, test, urdf, sibling])
    with progress_bar() as progress:
        from npml_ros.arrays import checked
        from npml_ros.kinematics.calibration import Options, calibrate
        from npml_ros.kinematics.measurements import Measurements
        from npml_ros.kinematics.model import ArmModel
        from npml_ros.kinematics.urdf import Urdf
        from npml_ros.recordings.recording import Layout, read_recording
        from npml_ros.recordings.units import ANGLES, option_factor
        from npml_ros.reports import verdict as words

        energy = checked_energy(energy)
        description = Urdf.read(urdf) if urdf else None
        noise = checked(names_in(joint_noise) or [], "--joint-noise", None)
        noise = noise.squeeze() * option_factor(angles, ANGLES, "--angles")
        kin = ArmModel.load(sibling) if sibling else None
        options = Options(description, None, noise, chain, budget, seed, kin)
        expected = list(kin.joint_names) if kin else []
        with suppress(InputError):
            expected = [j.name for j in description.arm() if j.driven] if description else expected
        layout = Layout(
            joints=names_in(joints),
            expected_joints=expected,
            position=names_in(position),
            quaternion=names_in(quaternion),
            orientation=orientation,
            angles=angles,
            lengths=lengths,
            joint_topic=joint_topic,
            tool_topic=tool_topic,
            tool_frame=tool_frame,
            sensor_frame=sensor_frame,
        )
        recording, other = read_recording(data, layout), None
        if test is not None:
            other = Measurements.of(
                read_recording(test, replace(layout, expected_joints=recording.joint_names))
            )
        model, verdict, _ = calibrate(
            Measurements.of(recording), options, test=other, progress=progress
        )
        verdict = replace(verdict, notes=recording.notes + verdict.notes)
        if test and same_file(test, data):
            verdict.notes.append("The test data were also fitted, so their score is too good.")
        if energy != "model" and not verdict.failures:
            from npml_ros.kinematics.energies.storage import energy_of

            progress(f"Learning {energy.upper()}", 0.95)
            model = replace(model, energy=(learned := energy_of(model, energy)))
            verdict.notes.append(f"{energy.upper()} is kept too, with {learned.points} points.")
        if out and not verdict.failures:
            model.save(out)
        if report:
            from npml_ros.reports.calibration import write_fit_report

            progress("Drawing the report", 0.98)
            write_fit_report(model, verdict, data.name, report)
    if as_json:
        print(json.dumps(words.as_json(model, verdict), indent=2))
    else:
        words.print_verdict(model, verdict)
        if report:
            print(f"Report: {report}")
    if verdict.failures:
        raise FitError(f"The fit failed, and no model was saved. {' '.join(verdict.failures)}")
    if not as_json:
        print(f"Model: {out}" if out else "No model was saved. Give --out FILE to keep it.")
        error = words.figure(verdict.held_out.scores["model"].mean)
        print(f"The fit is good: {error} mm mean error on held-out rows.")
