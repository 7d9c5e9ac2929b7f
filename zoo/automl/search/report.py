"""The result of a comparison as text and as an HTML page."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.metrics import LOWER_IS_BETTER, OF_VALUES
from zoo.models.registry import CONSTANT
from zoo.report.tables import render
from zoo.report.text import link_scores, precision_and_recall
from zoo.runs.result import Comparison, ComparisonRow
from zoo.utils.console import aligned, format_score, listed, printable

HEADER = ("Model", "Validation", "Test", "Against the chosen", "Trials", "Parameters", "Seconds", "Note")
VERDICTS = {True: "within noise", False: "worse", None: ""}
MOST_NAMED = 3
MOST_POINTS, MOST_TARGETS, MOST_CLASSES = 2000, 12, 40


def comparison_text(comparison: Comparison) -> str:
    warnings = [f"Warning: {printable(text)}" for text in comparison.warnings]
    sentences = map(printable, [*verdict(comparison), *remarks(comparison)])
    return "\n".join([aligned([HEADER, *comparison_cells(comparison)]), "", *sentences, *warnings])


def subject(comparison: Comparison) -> str:
    """Name what is predicted: the user's label, or else the dataset."""
    return listed(list(comparison.labels)) or comparison.dataset


def verdict(comparison: Comparison) -> list[str]:
    """Say in two sentences how good the chosen model is, and what that is worth."""
    rows = {row.model: row for row in comparison.rows}
    chosen, plain = rows[comparison.chosen], rows[comparison.without_edges or CONSTANT]
    part = "validation" if chosen.test_mean is None else "test"

    def score(row: ComparisonRow) -> str:
        mean = row.val_mean if part == "validation" else row.test_mean
        return "no score" if mean is None else format_score(mean)

    first = f"The chosen model, {chosen.model}, has a {part} {comparison.metric} of {score(chosen)}"
    if chosen.model == CONSTANT:
        return [f"{first}.", "No model that reads the data validates better."]
    first += f", where a constant answer has {score(rows[CONSTANT])}."
    classical = rows.get("common-neighbors", chosen)
    if classical is not chosen and classical.within_noise is not None:
        size = "within" if classical.within_noise else "beyond"
        return [first, f"The best classical score has {score(classical)}, and in validation trails {size} the noise."]
    if comparison.without_edges is None:
        size = "within" if plain.within_noise else "beyond"
        return [first, f"In validation, its lead over that answer is {size} the noise."]
    if plain is chosen:
        return [first, "It reads no edge, and no model that does validates better."]
    helps = not plain.within_noise if comparison.edges_help is None else comparison.edges_help
    worth = "help beyond the noise" if helps else "add nothing beyond the noise"
    return [first, f"The edges {worth}: the best row without them, {plain.model}, has {score(plain)}."]


def comparison_cells(comparison: Comparison) -> Iterator[list[str]]:
    for row in comparison.rows:
        yield [
            row.model,
            _with_margin(row.val_mean, row.val_interval),
            _with_margin(row.test_mean, row.test_interval),
            "chosen" if row.model == comparison.chosen else VERDICTS[row.within_noise],
            str(row.trials),
            "" if row.parameters is None else f"{row.parameters:,}",
            f"{row.seconds:,.0f}",
            row.note if row.status == "finished" else f"{row.status}: {row.note}",
        ]


def remarks(comparison: Comparison) -> Iterator[str]:
    """Yield the sentences below a comparison's table."""
    how = f"{comparison.folds}-fold cross-validation" if comparison.folds else "the validation part"
    yield f"Scores are {comparison.metric}, with their 95% margin of error in brackets."
    yield f"Only {how} chooses, and tells what is within noise."
    if comparison.refitted and not comparison.folds:
        yield "The models were then fitted to the validation part too."
    if columns := [name for name, loss in comparison.importance.items() if loss and loss > 0][:MOST_NAMED]:
        yield f"The validation score falls most when these are shuffled: {', '.join(columns)}."
    yield from filter(None, [precision_and_recall(comparison), link_scores(comparison)])
    if coverage := comparison.coverage:
        if comparison.metric in OF_VALUES:
            size = f"intervals are {coverage['size']:.3g} wide"
        else:
            size = f"sets hold {coverage['size']:.2f} answers"
        rarest = f", and {coverage['rarest']:.1%} of the rarest answer's" if "rarest" in coverage else ""
        yield (
            f"The chosen model's {coverage['asked']:.0%} {size} on average, and cover {coverage['covered']:.1%} of "
            f"the test labels{rarest}."
        )


def _with_margin(mean: float | None, interval: tuple[float, float] | None) -> str:
    if mean is None:
        return ""
    if interval is None:
        return format_score(mean)
    return f"{format_score(mean)} ({format_score(max(mean - interval[0], interval[1] - mean))})"


def comparison_page(
    comparison: Comparison, data: str, part: str, task: Task, labels: np.ndarray, predictions: np.ndarray
) -> str:
    """Write a comparison's report. It draws the chosen model's `predictions` for the `labels` of one `part`."""
    return render(
        "comparison.html",
        comparison=comparison,
        data=data,
        subject=subject(comparison),
        verdict=verdict(comparison),
        scores=_score_chart(comparison),
        importance=_importance_chart(comparison),
        header=HEADER,
        rows=comparison_cells(comparison),
        remarks=remarks(comparison),
        part=part,
        figures=list(_figures(task, labels, predictions)),
    )


def comparison_table(comparison: Comparison) -> str:
    """Write a comparison's table alone, for a notebook."""
    return render("table.html", header=HEADER, rows=comparison_cells(comparison))


def _score_chart(comparison: Comparison) -> dict[str, Any]:
    """Place each row's validation score with its interval, and its test score, on an axis from 0 to 1."""
    from matplotlib.ticker import MaxNLocator

    rows = [row for row in comparison.rows if row.val_mean is not None]
    ends = [end for row in rows for end in (row.val_mean, row.test_mean, *(row.val_interval or ())) if end is not None]
    ticks = MaxNLocator(6).tick_values(min(ends, default=0), max(ends, default=1))

    def place(score: float | None) -> float | None:
        return None if score is None else float((score - ticks[0]) / (ticks[-1] - ticks[0]))

    marks = [
        {
            "model": row.model,
            "val": place(row.val_mean),
            "test": place(row.test_mean),
            "interval": list(map(place, row.val_interval or ())),
        }
        for row in rows
    ]
    better = "lower" if comparison.metric in LOWER_IS_BETTER else "higher"
    return {"rows": marks, "ticks": [(f"{tick:.6g}", place(tick)) for tick in ticks], "better": better}


def _importance_chart(comparison: Comparison) -> list[dict[str, Any]]:
    """Give each column's loss of score as a share of the largest."""
    largest = max([0, *filter(None, comparison.importance.values())]) or 1
    return [
        {"name": name, "loss": "no time" if loss is None else format_score(loss), "share": max(loss or 0, 0) / largest}
        for name, loss in comparison.importance.items()
    ]


def _figures(task: Task, labels: np.ndarray, predictions: np.ndarray) -> Iterator[dict[str, Any]]:
    """Yield a confusion matrix for classes and for each yes-or-no label, and a scatter plot for each value."""
    if task.finds_links:
        return
    if task.has_classes:
        known = labels >= 0
        yield _confusion("", labels[known], task.choices(predictions)[known], task.class_names)
        return
    for target, name in enumerate((task.names or task.target_names)[:MOST_TARGETS]):
        known = ~np.isnan(labels[:, target])
        truth, predicted = labels[known, target], predictions[known, target]
        if known.any() and task.is_continuous:
            yield _scatter(name, truth, predicted)
        elif known.any():
            yield _confusion(name, truth.astype(int), (predicted > 0.5).astype(int), ("no", "yes"))


def _scatter(title: str, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Place the points in a square whose side is 1."""
    points = np.column_stack([truth, predicted])
    low, high = points.min(), points.max()
    observed = points[:: 1 + len(points) // MOST_POINTS]
    return {"title": title, "points": ((observed - low) / (high - low or 1)).tolist(), "low": low, "high": high}


def _confusion(title: str, truth: np.ndarray, predicted: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """Count the predictions for each true class. Of many classes, the commonest are shown."""
    totals = np.bincount(truth, minlength=len(names))
    observed = np.sort(np.argsort(-totals, kind="stable")[:MOST_CLASSES])
    counts = [np.bincount(predicted[truth == number], minlength=len(names))[observed].tolist() for number in observed]
    return {
        "title": title,
        "classes": [names[number] for number in observed],
        "counts": counts,
        "totals": totals[observed],
        "precisions": [_share(truth[predicted == number] == number) for number in observed],
        "recalls": [_share(predicted[truth == number] == number) for number in observed],
    }


def _share(hits: np.ndarray) -> str:
    return f"{hits.mean():.1%}" if len(hits) else ""
