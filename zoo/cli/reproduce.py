"""zoo reproduce"""

import json
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.cli.checkpoints import write_figure
from zoo.utils.console import aligned, note
from zoo.utils.files import write_bytes


def reproduce(
    names: Annotated[
        list[str] | None, typer.Argument(help="The experiments to run. Without any, all are listed.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder of the runs and the figures.")] = Path(
        "runs/papers"
    ),
    device: arguments.Device = "auto",
    jobs: arguments.Jobs = None,
    data_dir: arguments.DataDir = None,
) -> None:
    """List the experiments of both papers with their cost, or run some. The same command again resumes."""
    from zoo.report.experiments.table import find_experiment, list_experiments, recorded
    from zoo.report.experiments.verdicts import cost_text, outcome_text, published_text, verdict

    if not names:
        rows = [(e.name, cost_text(e, recorded(e)), f"{e.paper}, {e.place}", e.claim) for e in list_experiments()]
        print(aligned([("EXPERIMENT", "ONE CORE", "PAPER", "CLAIM"), *rows]))
        return
    experiments = list(map(find_experiment, names))

    from zoo.report.experiments.running import run_experiment

    for experiment in experiments:
        ours = recorded(experiment)
        note(f"{experiment.name} takes about {cost_text(experiment, ours) or 'an unknown time'} of one core.")
        yours, figure = run_experiment(experiment, out, device, jobs, data_dir)
        write_figure(out / f"{experiment.name}.png", figure)
        write_bytes(out / f"{experiment.name}.json", json.dumps(yours.as_dict(), indent=1).encode())
        lines = {
            "Published": published_text(experiment),
            "Ours": ours and f"{outcome_text(experiment, ours)}. {verdict(experiment, ours)}",
            "Yours": f"{outcome_text(experiment, yours)}. {verdict(experiment, yours)}",
            "Departure": experiment.departure,
            "Figure": str(out / f"{experiment.name}.png"),
        }
        print(f"{experiment.paper}, {experiment.place}: {experiment.claim}")
        print("\n".join(f"  {name + ':':11}{text}" for name, text in lines.items() if text))
