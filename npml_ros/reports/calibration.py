"""The HTML report of a fit."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from npml_ros.kinematics.chain import Kind
from npml_ros.kinematics.measurements import Fault
from npml_ros.kinematics.model import ArmModel
from npml_ros.kinematics.verdict import Assessment, Verdict
from npml_ros.reports import verdict as words
from npml_ros.reports.page import BLUE, GREY, ORANGE, Page

_COLOURS = {"urdf": ORANGE, "chain": GREY, "model": BLUE}
_MOST_POINTS = 4000


def _some(assessment: Assessment) -> slice:
    return slice(None, None, 1 + len(assessment.rows) // _MOST_POINTS)


def _draw_distribution(axes: Axes, assessment: Assessment) -> None:
    shares = np.linspace(0, 1, 201)
    for name, distances in assessment.distances.items():
        ends = 1e3 * np.quantile(distances, shares).clip(1e-9)
        width = 1.5 if name == "model" else 3.5  # so that it shows under an equal curve
        axes.semilogx(ends, 100 * shares, color=_COLOURS[name], lw=width, label=words.LABELS[name])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(
        xlabel="held-out error, mm", ylabel="rows below it, %", title="How large the errors are"
    )
    axes.legend(frameon=False, loc="upper left")


def _draw_rows(axes: Axes, assessment: Assessment) -> None:
    some, lost = _some(assessment), np.flatnonzero(assessment.faults > Fault.NO_NEWS)
    errors = 1e3 * assessment.distances["model"]
    axes.plot(assessment.rows[some] + 1, errors[some], ".", color=BLUE, markersize=3)
    if len(lost := lost[:: 1 + len(lost) // _MOST_POINTS]):
        axes.plot(lost + 1, np.zeros(len(lost)), "|", color=ORANGE, label="rejected", clip_on=False)
        axes.legend(frameon=False, loc="upper right")
    axes.set(xlabel="data row", ylabel="held-out error, mm", title="When they occur")
    axes.set_ylim(0, 1.15 * errors[some].max() + 1e-9)


def _errors_figure(assessment: Assessment) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_distribution(left, assessment)
    _draw_rows(right, assessment)
    return figure


def _workspace_figure(assessment: Assessment) -> Figure:
    figure, some = Figure(figsize=(10, 3.4), layout="constrained"), _some(assessment)
    position, errors = assessment.samples.position[some], 1e3 * assessment.distances["model"][some]
    order, top = np.argsort(errors), float(np.quantile(errors, 0.99))
    for axes, (a, b) in zip(figure.subplots(1, 3), ((0, 1), (0, 2), (1, 2)), strict=True):
        dots = axes.scatter(
            position[order, a], position[order, b], 10, errors[order], vmin=0, vmax=top
        )
        axes.set(xlabel=f"{'xyz'[a]}, m", ylabel=f"{'xyz'[b]}, m")
        axes.set_aspect("equal", adjustable="datalim")
    figure.colorbar(dots, ax=figure.axes, label="held-out error, mm")
    return figure


def _coverage_figure(model: ArmModel, assessment: Assessment) -> Figure:
    n = model.chain.joints
    rows, columns = (n + 3) // 4, min(n, 4)
    figure = Figure(figsize=(10, 1.7 * rows), layout="constrained")
    for i, name in enumerate(model.joint_names):
        axes = figure.add_subplot(rows, columns, i + 1)
        scale, unit = (1e3, "mm") if model.chain.kinds[i] == Kind.PRISMATIC else (180 / np.pi, "°")
        counts, edges = np.histogram(np.round(scale * assessment.samples.q[:, i], 6), 24)
        axes.stairs(counts, edges, fill=True, color=BLUE)
        axes.set_xlabel(f"{name}, {unit}", parse_math=False)
        axes.set_yscale("log")
        axes.set_ylim(0.5, 2 * counts.max())
        axes.set_ylabel("rows" if i % columns == 0 else "")
    return figure


def write_fit_report(model: ArmModel, verdict: Verdict, source: str, path: Path) -> None:
    """Save the verdict with its plots, as one self-contained page."""
    page, scores = Page(f"Calibration from {source}"), verdict.held_out.scores
    page.paragraph(
        f"The fit failed. {' '.join(verdict.failures)}"
        if verdict.failures
        else "The fit is good. Every error below is on rows that the model had not seen."
    )
    tiles = [
        (f"{words.figure(s.mean)} mm", f"{words.LABELS[name]}, mean error")
        for name, s in scores.items()
    ]
    rejected = sum(part.rows_rejected for part in words.assessments(verdict))
    page.tiles([*tiles, (f"{rejected:,}", "rows rejected")])
    for part in words.assessments(verdict):
        page.heading(f"Held out: {words.caption(part)}")
        page.table(words.ERROR_HEADER, words.error_rows(part))
        page.figure(
            _errors_figure(part), "The distribution of the errors, and the error of each row"
        )
    page.heading("Where the errors are")
    page.figure(_workspace_figure(verdict.validation), "The measured positions, coloured by error")
    page.heading("Joints, and the ranges covered")
    page.table(words.JOINT_HEADER, words.joint_rows(model, verdict))
    page.figure(_coverage_figure(model, verdict.validation), "A histogram of each joint's readings")
    for heading, lines in words.sections(model, verdict):
        if lines:
            page.heading(heading)
            for line in lines:
                page.paragraph(line)
    page.write(path)
