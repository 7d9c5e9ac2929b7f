"""One table per suite: models against datasets, with mean ranks."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.datasets.tasks.metrics import CONFIDENCE, oriented, student_margin
from zoo.models.registry import CONSTANT
from zoo.runs.result import Result
from zoo.utils.console import printable

CAPTION = (
    "Test scores, as mean and sample deviation, with equal parameters and trials. In brackets is how far each is "
    "behind the best, with a 95% interval that is paired over the splits or seeds, and has Bonferroni's correction "
    "for the number of rows. * marks the best, and those whose interval holds 0 and rules out the constant's distance. "
    "A mean rank needs a score on every dataset."
)


@dataclass(frozen=True)
class Cell:
    mean: float | None
    """None for a model that has failed."""
    std: float | None
    rank: float
    near_best: bool
    behind: float | None = None
    margin: float | None = None
    """How far the mean is behind the best, and half the width of that distance's interval."""

    def __str__(self) -> str:
        if self.mean is None:
            return "failed"
        spread = "" if self.std is None else f" ± {self.std:.3f}"
        margin = "" if self.margin is None else f" ± {self.margin:.3f}"
        distance = "" if self.behind is None else f" ({self.behind:.3f}{margin})"
        return f"{self.mean:z.3f}{spread}{'*' if self.near_best else ''}{distance}"


@dataclass(frozen=True)
class SuiteRow:
    model: str
    mean_rank: float | None
    scores: dict[str, Cell]


@dataclass(frozen=True)
class SuiteTable:
    title: str
    metrics: dict[str, str]
    """By dataset."""
    rows: list[SuiteRow]

    def grid(self) -> list[list[str]]:
        """Return the header and the rows as text."""
        grid = [["Model", "Mean rank", *(f"{name}, {metric}" for name, metric in self.metrics.items())]]
        for row in self.rows:
            rank = "" if row.mean_rank is None else f"{row.mean_rank:.1f}"
            grid.append([row.model, rank, *(str(row.scores.get(name, "")) for name in self.metrics)])
        return grid


def _column(results: dict[str, Result]) -> dict[str, Cell]:
    """Rank the models on one dataset. Tied ones share the mean of their ranks, and failed ones come last."""
    tests = {
        model: np.array([oriented(result.metric, run.test or 0.0) for run in result.runs])
        for model, result in results.items()
        if len(result.finished) == len(result.runs)
    }
    means = {model: statistics.fmean(tests[model]) if model in tests else -math.inf for model in results}
    best, order = max(means, key=means.__getitem__), sorted(means.values(), reverse=True)
    confidence = 1 - (1 - CONFIDENCE) / max(1, len(tests) - 1)
    lead = means[best] - means[CONSTANT] if CONSTANT in tests else math.inf
    cells = {}
    for model, mean in means.items():
        rank, result = order.index(mean) + (order.count(mean) + 1) / 2, results[model]
        if model not in tests:
            cells[model] = Cell(None, None, rank, False)
        elif model == best:
            cells[model] = Cell(result.test_mean, result.test_std, rank, True)
        else:
            behind, margin = means[best] - mean, student_margin(tests[best] - tests[model], confidence)
            is_near = behind == 0 or (margin is not None and behind <= margin and behind + margin < lead)
            cells[model] = Cell(result.test_mean, result.test_std, rank, is_near, behind, margin)
    return cells


def suite_tables(results: Iterable[Result]) -> Iterator[SuiteTable]:
    suites: dict[str, dict[str, dict[str, Result]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        if result.suite and (result.test_mean is not None or not result.finished):
            suites[result.suite][result.suite_column or result.dataset][result.model] = result
    for title, datasets in sorted(suites.items()):
        columns = {name: _column(found) for name, found in datasets.items()}
        rows = []
        for model in dict.fromkeys(model for column in columns.values() for model in column):
            scores = {name: column[model] for name, column in columns.items() if model in column}
            mean_rank = statistics.fmean(cell.rank for cell in scores.values()) if len(scores) == len(columns) else None
            rows.append(SuiteRow(model, mean_rank, scores))
        metrics = {name: next(iter(found.values())).metric for name, found in datasets.items()}
        yield SuiteTable(
            title, metrics, sorted(rows, key=lambda row: (row.mean_rank is None, row.mean_rank, row.model))
        )


def _latex(text: str) -> str:
    words = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    return re.sub(r"[\\~^±&%$#_{}]", lambda found: words.get(found[0], f"\\{found[0]}"), printable(text))


def as_latex(tables: Sequence[SuiteTable]) -> str:
    """Write the tables for a paper. They need the package booktabs."""
    lines = []
    for table in tables:
        header, *body = (" & ".join(map(_latex, row)) + r" \\" for row in table.grid())
        lines += [r"\begin{table}", rf"\caption{{{_latex(f'{table.title}. {CAPTION}')}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (1 + len(table.metrics))}}}", r"\toprule", header, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"
