"""Running an experiment, and drawing its figure."""

import textwrap
import time
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from zoo.report.experiments.table import Experiment, Outcome
from zoo.report.experiments.verdicts import published_score
from zoo.report.figures import ORANGE, STYLE
from zoo.report.scores_figure import ScorePoint, draw_scores
from zoo.runs.result import Result
from zoo.runs.train import run_request
from zoo.utils.extensions import import_object

Checkpoints = dict[str, list[Path]]
"""Those of each arm's runs."""


def run_experiment(
    experiment: Experiment,
    out: Path,
    device: str,
    jobs: int | None,
    data_dir: Path | None,
    known: Outcome | None = None,
) -> tuple[Outcome, Figure]:
    """Train every arm under `out`, or resume it, unless its results are `known`. Experiments share equal runs."""
    results: dict[str, list[Result]] = dict(known.results) if known else {}
    checkpoints: Checkpoints = {}
    for arm in (arm for arm in experiment.each_arm() if arm.label not in results):
        results[arm.label], checkpoints[arm.label] = [], []
        for request in arm.requests(data_dir):
            result, folder = run_request(request, device, out / request.plan().folder_name(None), jobs)
            results[arm.label].append(result)
            checkpoints[arm.label] += [folder / run.checkpoint for run in result.finished if run.checkpoint]
    outcome = Outcome({arm.label: results[arm.label] for arm in experiment.each_arm()})
    with mpl.rc_context(STYLE):
        figure, started = Figure(), time.process_time()
        if experiment.analysis is None:
            _draw_arms(figure, experiment, outcome)
        else:
            finding = import_object(f"{__package__}.{experiment.analysis}")(figure, checkpoints, data_dir)
            outcome = outcome._replace(finding=finding, seconds=time.process_time() - started)
        figure.suptitle(textwrap.fill(f"{experiment.paper}, {experiment.place}: {experiment.claim}", 90), size="medium")
    return outcome, figure


def _draw_arms(figure: Figure, experiment: Experiment, outcome: Outcome) -> None:
    arms, axis = experiment.each_arm(), experiment.axis
    metric = outcome.results[arms[0].label][0].metric
    points = [
        ScorePoint(arm.line if axis else arm.label or arm.model, arm.x, list(outcome.scores(arm.label).values()))
        for arm in arms
    ]
    axes = figure.subplots()
    draw_scores(
        axes, points, f"test {metric}", axis.name if axis else None, is_logarithmic=bool(axis and axis.logarithmic)
    )
    if (score := published_score(experiment)) is not None:
        axes.axvline(score.mean, color=ORANGE, linestyle="--", label="published")
        axes.legend()
