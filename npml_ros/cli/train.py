"""`npml train`."""

import json
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from npml_ros.errors import InputError

app = typer.Typer()

MAX_STEPS, MAX_SEEDS = 100_000_000, 100


def _pairs(texts: list[str] | None, option: str) -> dict[str, Any]:
    """From `name=value`, where the value is a number, true, false, a JSON list or text."""
    values = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise InputError(f"{option} takes name=value, not {text!r}.")
        try:
            values[name.replace("-", "_")] = json.loads(value.lower())
        except ValueError:
            values[name.replace("-", "_")] = value
    return values


@app.command(rich_help_panel="Reinforcement learning")
def train(
    env: Annotated[
        str, typer.Argument(help="A Gymnasium id with box spaces: Pendulum-v1, npml/Reach-v0, …")
    ],
    out: Annotated[Path, typer.Option(help="The policy file to write (.npz).")],
    method: Annotated[str, typer.Option(help="gp-gradient or reinforce.")] = "gp-gradient",
    steps: Annotated[
        int | None,
        typer.Option(
            min=1, max=MAX_STEPS, help="Environment steps in all.", show_default="the method's"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="The first seed.")] = 0,
    seeds: Annotated[
        int, typer.Option(min=1, max=MAX_SEEDS, help="Runs, in parallel. --out gets the best.")
    ] = 1,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Most runs at once.", show_default="one a core")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A method's setting.")
    ] = None,
    physics: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An environment's argument.")
    ] = None,
    test: Annotated[
        int, typer.Option(min=0, max=10_000, help="Further episodes that score the final policy.")
    ] = 0,
    resume: Annotated[
        bool, typer.Option("--resume", help="Train --out further, up to --steps in all.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(help="The learning curves.", show_default="beside --out, .html")
    ] = None,
) -> None:
    """Learn a policy. After Ctrl-C, the same command carries on where it stopped."""
    from npml_ros.cli.training_job import Job, run_jobs
    from npml_ros.files import prepare_folder
    from npml_ros.reports.learning import final_return, write_learning_report

    out = out.expanduser()
    if out.is_dir():
        raise InputError(f"--out must name a file, but {out} is a folder.")
    report = (report or out.with_suffix(".html")).expanduser()
    if report.is_dir() or report.resolve() == out.resolve():
        raise InputError(f"The report cannot go to {report}. Name another file with --report.")
    first = Job(
        env, method, seed, out, steps, _pairs(settings, "--set"), _pairs(physics, "--physics")
    )
    first.check_output()
    runs = [
        replace(first, seed=n, out=out.with_stem(f"{out.stem}.seed{n}") if seeds > 1 else out)
        for n in range(seed, seed + seeds)
    ]
    totals = [run.total(resume) for run in runs]
    for file in (out, report):
        prepare_folder(file.parent)
    try:
        policies = run_jobs(runs, totals, resume, jobs)
    except KeyboardInterrupt:
        kept = [shlex.quote(str(run.checkpoint)) for run in runs if run.checkpoint.exists()]
        saved = f"Saved {', '.join(kept)}. The same command carries on." if kept else ""
        print(f"Interrupted. {saved}")
        raise typer.Exit(130) from None

    tested = [run.test(policy, test) for run, policy in zip(runs, policies, strict=True) if test]
    scores = tested or [final_return(policy) for policy in policies]
    policies[scores.index(max(scores))].save(out)
    for run in runs:
        run.checkpoint.unlink(missing_ok=True)
    write_learning_report(policies, tested, report)
    measure = f"over {test} test episodes" if test else "over the last tenth of training"
    for run, score in zip(runs, scores, strict=True):
        print(f"Seed {run.seed}: mean return {score:.4g} {measure}.")
    print(f"Wrote {out} and {report}.")
