"""One table per suite: models against datasets, with mean ranks."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zoo.datasets.tasks.metrics import oriented, student_margin
from zoo.runs.result import Result
from zoo.utils.console import printable

CAPTION = (
    "Test scores, as mean and sample deviation, with equal parameters and trials. * marks the best and those within "
    "its noise, by a paired t-test at 5% over the splits or seeds. A mean rank needs a score on every dataset."
)


@dataclass(frozen=True)
class Cell:
    mean: float
    std: float | None
    rank: float
    near_best: bool

    def __str__(self) -> str:
        spread = "" if self.std is None else f" ± {self.std:.3f}"
        return f"{self.mean:z.3f}{spread}{'*' if self.near_best else ''}"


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
    """Rank the models on one dataset. Tied ones share the mean of their ranks."""
    tests = {model: [run.test or 0.0 for run in result.runs] for model, result in results.items()}
    means = {model: statistics.fmean(scores) for model, scores in tests.items()}
    scores = {model: oriented(results[model].metric, mean) for model, mean in means.items()}
    best = tests[max(scores, key=scores.__getitem__)]
    order = sorted(scores.values(), reverse=True)
    cells = {}
    for model, score in scores.items():
        rank = order.index(score) + (order.count(score) + 1) / 2
        cells[model] = Cell(means[model], results[model].test_std, rank, _is_within_noise(tests[model], best))
    return cells


def _is_within_noise(scores: list[float], best: list[float]) -> bool:
    differences = [own - other for own, other in zip(scores, best, strict=True)]
    if max(differences) - min(differences) < 1e-12:  # one run, or no spread to test by
        return len(differences) < 2 or not any(differences)
    return abs(statistics.fmean(differences)) <= (student_margin(np.array(differences)) or 0)


def suite_tables(results: Iterable[Result]) -> Iterator[SuiteTable]:
    suites: dict[str, dict[str, dict[str, Result]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        if result.suite and result.summary("test")[0] is not None:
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
