"""What an outcome says of an experiment's claim."""

import math
import statistics
from typing import NamedTuple

import numpy as np
from scipy import stats

from zoo.datasets.tasks.metrics import oriented
from zoo.report.boards import Published, published_scores
from zoo.report.experiments.table import Experiment, Outcome
from zoo.runs.result import mean_and_deviation

RULES = """\
- **A published score** is reproduced if our mean is less than one standard error of the difference below it. It is
  not reproduced if it is more than two below. Between the two, and with fewer than three runs of ours, it is undecided.
  The papers give no score for each split, so this comparison is unpaired.
- **A claim that one model beats another** is reproduced if the 95% interval of the difference lies above 0, and not
  reproduced if it lies below. Otherwise it is undecided. The difference is paired where the two share several splits
  or draws of a graph, and is Welch's where they differ by their seeds.
- **A task is solved** if the mean reaches the stated level.
- **Matched by another model** means that the claim holds for a model which is not the paper's."""
REPRODUCED, UNDECIDED, NOT_REPRODUCED = "Reproduced", "Undecided", "Not reproduced"
FEWEST_RUNS = 3
# The runs behind a published mean: FLODE's ten splits, and S²GNN's ten seeds, or five on OGB-Products.
PUBLISHED_RUNS = {"ogbn-products": 5}


class Difference(NamedTuple):
    """How much better one mean is than another."""

    mean: float
    error: float
    degrees: float = math.inf

    @property
    def margin(self) -> float:
        return self.error * float(stats.t.ppf(0.975, self.degrees))

    def __str__(self) -> str:
        return f"{self.mean:+.3f}" + (f" ± {self.error:.3f}" if math.isfinite(self.error) else "")


def published_score(experiment: Experiment) -> Published | None:
    return next((s for s in published_scores() if (s.dataset, s.model, s.recipe) == experiment.score_of), None)


def published_text(experiment: Experiment) -> str:
    score = published_score(experiment)
    return experiment.published if score is None else _mean_text(score.mean, score.std)


def outcome_text(experiment: Experiment, outcome: Outcome) -> str:
    """Write each arm's mean and deviation, or those of a series line by line, and the analysis's finding."""
    lines: dict[str, list[str]] = {}
    counts = set()
    for arm in experiment.each_arm():
        scores = list(outcome.scores(arm.label).values())
        mean, deviation = mean_and_deviation(scores)
        counts.add(len(scores))
        text = "failed" if mean is None else _mean_text(mean, deviation if experiment.axis is None else None)
        lines.setdefault(arm.label if experiment.axis is None else arm.line, []).append(text)
    texts = [f"{label} {', '.join(scores)}".strip() for label, scores in lines.items()]
    if experiment.axis:
        texts[0] = f"at {experiment.axis.name} {', '.join(map(str, experiment.axis.values))}: {texts[0]}"
    runs = " to ".join(dict.fromkeys(map(str, (min(counts), max(counts))))) if counts else ""
    scores_text = f"{'; '.join(texts)} ({runs} {'run' if runs == '1' else 'runs'})" if texts else ""
    if outcome.finding is None:
        return scores_text
    has_verdict_of_scores = experiment.ahead or experiment.reaches or experiment.score_of
    return f"{scores_text}. {outcome.finding.text}" if has_verdict_of_scores else outcome.finding.text


def verdict(experiment: Experiment, outcome: Outcome) -> str:
    """Judge every part of the claim. It is reproduced if all are, and not reproduced if any is not."""
    if not all(map(outcome.scores, outcome.results)) and experiment.axis is None:
        return "Undecided, as all runs of a model failed."
    parts: list[bool | None] = []
    differences = [difference(outcome, *pair) for pair in experiment.ahead]
    parts += [None if not abs(found.mean) > found.margin else found.mean > 0 for found in differences]
    if (score := published_score(experiment)) is not None:
        label = next(iter(outcome.results))
        differences.append(found := _from_published(outcome, label, score))
        is_close = found.mean > -found.error and len(outcome.scores(label)) >= FEWEST_RUNS
        parts.append(False if found.mean < -2 * found.error else is_close or None)
    if experiment.reaches is not None:
        parts += [statistics.fmean(outcome.scores(label).values()) >= experiment.reaches for label in outcome.results]
    if outcome.finding is not None and outcome.finding.holds is not None:
        parts.append(outcome.finding.holds)
    if not parts:
        return "Measured, with no figure of the paper's to hold it to."
    word = NOT_REPRODUCED if False in parts else UNDECIDED if None in parts else REPRODUCED
    if experiment.other_model:
        word = {REPRODUCED: "Matched by another model", NOT_REPRODUCED: "Not matched by another model"}.get(word, word)
    return f"{word} ({'; '.join(map(str, differences))})." if differences else f"{word}."


def difference(outcome: Outcome, first: str, second: str) -> Difference:
    """Return by how much the arm `first` is better, with its standard error."""
    one, other = (_oriented_scores(outcome, label) for label in (first, second))
    shared = [key for key in one if key in other]
    if len({key[:2] for key in shared}) > 1:
        paired = [one[key] - other[key] for key in shared]
        return Difference(statistics.fmean(paired), float(stats.sem(paired)), len(paired) - 1)
    samples = list(one.values()), list(other.values())
    if min(map(len, samples)) < 2:
        return Difference(float(np.mean(samples[0]) - np.mean(samples[1])) if all(samples) else math.nan, math.inf)
    variances = [statistics.variance(sample) / len(sample) for sample in samples]
    spread = sum(variance**2 / (len(sample) - 1) for variance, sample in zip(variances, samples, strict=True))
    degrees = sum(variances) ** 2 / spread if spread else math.inf
    return Difference(statistics.fmean(samples[0]) - statistics.fmean(samples[1]), math.sqrt(sum(variances)), degrees)


def _from_published(outcome: Outcome, label: str, score: Published) -> Difference:
    """With few runs of ours, the published deviation stands in for our own."""
    scores, theirs = list(outcome.scores(label).values()), score.std or math.inf
    ours = statistics.stdev(scores) if len(scores) >= FEWEST_RUNS else theirs
    error = math.sqrt(ours**2 / len(scores) + theirs**2 / PUBLISHED_RUNS.get(score.dataset, 10))
    return Difference(oriented(outcome.results[label][0].metric, statistics.fmean(scores) - score.mean), error)


def _oriented_scores(outcome: Outcome, label: str) -> dict[tuple[int, int, int], float]:
    return {key: oriented(outcome.results[label][0].metric, score) for key, score in outcome.scores(label).items()}


def _mean_text(mean: float, deviation: float | None) -> str:
    return f"{mean:.3f}" if deviation is None else f"{mean:.3f} ± {deviation:.3f}"


def cost_text(experiment: Experiment, outcome: Outcome | None) -> str:
    """Write the time of one core: as estimated, or else as the recorded runs took it."""
    if experiment.cost or outcome is None:
        return experiment.cost
    runs = (run for results in outcome.results.values() for result in results for run in result.runs)
    seconds = outcome.seconds + sum(run.seconds or 0 for run in runs)
    if seconds < 60:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
