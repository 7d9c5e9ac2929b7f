"""Comparisons and leaderboards as HTML pages that load nothing. The templates escape all text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from zoo.datasets.tasks.metrics import LOWER_IS_BETTER
from zoo.report import tables, text
from zoo.report.boards import Board, Row
from zoo.report.suites import CAPTION, SuiteTable
from zoo.runs.result import Comparison
from zoo.system.console import format_score

if TYPE_CHECKING:
    from zoo.datasets.tasks.base import Task

MOST_POINTS, MOST_TARGETS, MOST_CLASSES = 2000, 12, 40


def comparison_page(
    comparison: Comparison, data: str, part: str, task: "Task", labels: np.ndarray, predictions: np.ndarray
) -> str:
    """Write a comparison's report. It draws the chosen model's `predictions` for the `labels` of one `part`."""
    return _render(
        "comparison.html",
        comparison=comparison,
        data=data,
        subject=text.subject(comparison),
        verdict=text.verdict(comparison),
        scores=_score_chart(comparison),
        importance=_importance_chart(comparison),
        header=text.HEADER,
        rows=text.comparison_cells(comparison),
        remarks=text.remarks(comparison),
        part=part,
        figures=list(_figures(task, labels, predictions)),
    )


def comparison_table(comparison: Comparison) -> str:
    """Write a comparison's table alone, for a notebook."""
    return _render("table.html", header=text.HEADER, rows=text.comparison_cells(comparison))


def leaderboard_page(boards: Sequence[Board], suites: Sequence[SuiteTable]) -> str:
    first_boards: dict[str, int] = {}
    for number, board in enumerate(boards):
        first_boards.setdefault(board.dataset, number)
    return _render(
        "leaderboard.html",
        introduction=tables.INTRODUCTION,
        first_boards=first_boards,
        suites=suites,
        suite_caption=CAPTION,
        boards=[{"board": board, **_plotted(board)} for board in boards],
        header=tables.HEADER,
    )


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)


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


def _figures(task: "Task", labels: np.ndarray, predictions: np.ndarray) -> Iterator[dict[str, Any]]:
    """Yield a confusion matrix for classes and for each yes-or-no label, and a scatter plot for each value."""
    from zoo.datasets.tasks.classification import Classification  # imports PyTorch

    if task.kind == "links":
        return
    if isinstance(task, Classification):
        known = labels >= 0
        yield _confusion("", labels[known], task.choices(predictions)[known], task.class_names)
        return
    for target, name in enumerate((task.names or task.target_names)[:MOST_TARGETS]):
        known = ~np.isnan(labels[:, target])
        truth, predicted = labels[known, target], predictions[known, target]
        if known.any() and task.kind == "regression":
            yield _scatter(name, truth, predicted)
        elif known.any():
            yield _confusion(name, truth.astype(int), (predicted > 0.5).astype(int), ("no", "yes"))


def _scatter(title: str, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Place the points in a square whose side is 1."""
    points = np.column_stack([truth, predicted])
    low, high = points.min(), points.max()
    shown = points[:: 1 + len(points) // MOST_POINTS]
    return {"title": title, "points": ((shown - low) / (high - low or 1)).tolist(), "low": low, "high": high}


def _confusion(title: str, truth: np.ndarray, predicted: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """Count the predictions for each true class. Of many classes, the commonest are shown."""
    totals = np.bincount(truth, minlength=len(names))
    shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_CLASSES])
    counts = [np.bincount(predicted[truth == number], minlength=len(names))[shown].tolist() for number in shown]
    return {
        "title": title,
        "classes": [names[number] for number in shown],
        "counts": counts,
        "totals": totals[shown],
        "precisions": [_share(truth[predicted == number] == number) for number in shown],
        "recalls": [_share(predicted[truth == number] == number) for number in shown],
    }


def _share(hits: np.ndarray) -> str:
    return f"{hits.mean():.1%}" if len(hits) else ""


def _plotted(board: Board) -> dict[str, Any]:
    """Return a board's rows with their measured and published means and deviations, and the span of all those."""
    rows = [{"cells": tables.cells(row), "command": row.command, "scores": _scores(row)} for row in board.rows]
    ends = [mean + side * std for row in board.rows for mean, std in _scores(row).values() for side in (-1, 1)]
    return {"rows": rows, "low": min(ends, default=0), "high": max(ends, default=0)}


def _scores(row: Row) -> dict[str, tuple[float, float]]:
    scores = {"published": (row.published_mean, row.published_std), "measured": (row.mean, row.std)}
    return {kind: (mean, std or 0) for kind, (mean, std) in scores.items() if mean is not None}
