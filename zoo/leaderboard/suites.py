"""One table per suite: models against datasets, with mean ranks."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from zoo.datasets.tasks.metrics import LOWER_IS_BETTER
from zoo.leaderboard.records import Record
from zoo.system.console import printable

LEVEL = 0.05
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
        def text(cell: Cell | None) -> str:
            spread = "" if cell is None or cell.std is None else f" ± {cell.std:.3f}"
            return "" if cell is None else f"{cell.mean:z.3f}{spread}" + "*" * cell.near_best

        ranks = {row.model: "" if row.mean_rank is None else f"{row.mean_rank:.1f}" for row in self.rows}
        body = (
            [row.model, ranks[row.model], *(text(row.scores.get(name)) for name in self.metrics)] for row in self.rows
        )
        return [["Model", "Mean rank", *(f"{name}, {metric}" for name, metric in self.metrics.items())], *body]


def p_value(gaps: Sequence[float]) -> float:
    """Of the two-sided t-test that their mean is 0, by Abramowitz and Stegun's 26.7.3 and 26.7.4.

    Importing SciPy's would take longer than the rest of ``zoo leaderboard``.
    """
    freedom = len(gaps) - 1
    angle = math.atan(abs(statistics.fmean(gaps)) / statistics.stdev(gaps) * math.sqrt(len(gaps) / freedom))
    series, factor = 0.0, math.sin(angle)
    for power in range(freedom % 2, freedom - 1, 2):
        series += factor * math.cos(angle) ** power
        factor *= (power + 1) / (power + 2)
    return 1 - (2 / math.pi * (angle + series) if freedom % 2 else series)


def _column(records: dict[str, Record]) -> dict[str, Cell]:
    sign = 1 if next(iter(records.values())).metric in LOWER_IS_BETTER else -1
    tests = {model: [run.test or 0.0 for run in record.runs] for model, record in records.items()}
    losses = {model: sign * statistics.fmean(scores) for model, scores in tests.items()}
    best = tests[min(losses, key=losses.__getitem__)]

    def is_near(scores: list[float]) -> bool:
        gaps = [own - other for own, other in zip(scores, best, strict=True)]
        if max(gaps) - min(gaps) < 1e-12:  # one run, or no spread to test by
            return len(gaps) < 2 or not any(gaps)
        return p_value(gaps) >= LEVEL

    order = sorted(losses.values())
    ranks = [order.index(loss) + (order.count(loss) + 1) / 2 for loss in losses.values()]  # ties share their mean
    return {
        model: Cell(sign * losses[model], records[model].summary("test")[1], rank, is_near(tests[model]))
        for model, rank in zip(losses, ranks, strict=True)
    }


def suite_tables(records: Iterable[Record]) -> Iterator[SuiteTable]:
    suites: dict[str, dict[str, dict[str, Record]]] = defaultdict(lambda: defaultdict(dict))
    for record in records:
        if record.suite and record.summary("test")[0] is not None:
            suites[record.suite][record.dataset][record.model] = record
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
    """It needs the package booktabs."""
    lines = []
    for table in tables:
        header, *body = (" & ".join(map(_latex, row)) + r" \\" for row in table.grid())
        lines += [r"\begin{table}", rf"\caption{{{_latex(f'{table.title}. {CAPTION}')}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (1 + len(table.metrics))}}}", r"\toprule", header, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"
