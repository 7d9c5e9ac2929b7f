"""Leaderboards as text and as an HTML page. Names come from users' files, so each format keeps them text."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from zoo.report.boards import Board, Row
from zoo.report.suites import CAPTION, SuiteTable
from zoo.utils.console import aligned, printable
from zoo.utils.tables import csv_text

LEADERBOARD_FORMAT = 1
HEADER = ("Rank", "Model", "Recipe", "Measured", "Runs", "Parameters", "s per run", "Hardware", "Published", "Source")
INTRODUCTION = (
    "Measured scores are the mean and sample deviation of recorded runs. Published ones are their authors' own, and "
    "are not ranked. A heading names any departure from the official protocol, and scores under different headings do "
    "not compare. A changed recipe's command shows the changes. Unless all are asked for, with --all, each benchmark "
    "has only its main protocol."
)


def score_text(mean: float | None, std: float | None) -> str:
    if mean is None:
        return ""
    return f"{mean:.4f}" if std is None else f"{mean:.4f} ± {std:.4f}"


def cells(row: Row) -> list[str]:
    runs = f"{row.runs}, {row.failed} failed" if row.failed else str(row.runs or "")
    return [
        "ablation" if row.ablation else str(row.rank or ""),
        f"{row.model} (yours)" if row.yours else row.model,
        _recipe_text(row),
        score_text(row.mean, row.std),
        runs,
        "" if row.parameters is None else f"{row.parameters:,}",
        "" if row.seconds is None else f"{row.seconds:,.0f}",
        row.hardware,
        score_text(row.published_mean, row.published_std),
        row.source,
    ]


def _recipe_text(row: Row) -> str:
    if not row.hardware:  # a published score, or predictions that were made elsewhere
        return "predictions" if row.runs else ""
    text = row.recipe or "defaults"
    if row.recipe_note:
        text += f" ({row.recipe_note})"
    if row.modified:
        text += ", changed"
    return f"{text}, best of {row.trials} trials" if row.trials else text


def suite_text(table: SuiteTable) -> str:
    return "\n".join([f"Suite {printable(table.title)}", CAPTION, aligned(table.grid())])


def as_table(boards: Sequence[Board], suites: Sequence[SuiteTable]) -> str:
    def section(board: Board) -> str:
        table = aligned([HEADER, *map(cells, board.rows)])
        commands = (f"{row.rank or '-':>4}  {printable(row.command)}" for row in board.rows if row.command)
        return "\n".join([printable(board.title), printable(board.caption), table, *commands])

    return "\n\n".join([*map(suite_text, suites), *map(section, boards)]) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~#]|(?<!\w)_)", r"\\\1", printable(text))


def _code(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return text and f"{ticks}{printable(text)}{ticks}".replace("|", "\\|")


def as_markdown(boards: Sequence[Board], suites: Sequence[SuiteTable]) -> str:
    lines = ["# Leaderboard", "", f"{_markdown(INTRODUCTION)} `zoo leaderboard --format markdown` writes this page."]
    for table in suites:
        header, *body = (list(map(_markdown, row)) for row in table.grid())
        lines += ["", f"## Suite {_markdown(table.title)}", "", _markdown(CAPTION), ""]
        lines += [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body)]
    for board in boards:
        lines += ["", f"## {_markdown(board.title)}", "", _markdown(board.caption), ""]
        rows = ([*map(_markdown, cells(row)), _code(row.command)] for row in board.rows)
        lines += [f"| {' | '.join(row)} |" for row in ([*HEADER, "Command"], ["---"] * (len(HEADER) + 1), *rows)]
    return "\n".join(lines) + "\n"


def as_csv(boards: Sequence[Board]) -> str:
    rows = [["dataset", "protocol", "metric", "scored_on", *(column.name for column in fields(Row)), "note"]]
    for board in boards:
        head = board.dataset, board.protocol, board.metric, board.scored_on
        values = (asdict(row) | {"modified": " ".join(row.modified)} for row in board.rows)
        rows += [[*head, *row.values(), board.caption] for row in values]
    return csv_text(rows)


def as_json(boards: Sequence[Board], suites: Sequence[SuiteTable]) -> str:
    listed = [{"lower_is_better": board.lower_is_better, "note": board.caption, **asdict(board)} for board in boards]
    return (
        json.dumps({"format": LEADERBOARD_FORMAT, "suites": list(map(asdict, suites)), "boards": listed}, indent=2)
        + "\n"
    )


def leaderboard_page(boards: Sequence[Board], suites: Sequence[SuiteTable]) -> str:
    first_boards: dict[str, int] = {}
    for number, board in enumerate(boards):
        first_boards.setdefault(board.dataset, number)
    return render(
        "leaderboard.html",
        introduction=INTRODUCTION,
        first_boards=first_boards,
        suites=suites,
        suite_caption=CAPTION,
        boards=[{"board": board, **_plotted(board)} for board in boards],
        header=HEADER,
    )


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)


def _plotted(board: Board) -> dict[str, Any]:
    """Return a board's rows with their measured and published means and deviations, and the span of all those."""
    rows = [{"cells": cells(row), "command": row.command, "scores": _scores(row)} for row in board.rows]
    ends = [mean + side * std for row in board.rows for mean, std in _scores(row).values() for side in (-1, 1)]
    return {"rows": rows, "low": min(ends, default=0), "high": max(ends, default=0)}


def _scores(row: Row) -> dict[str, tuple[float, float]]:
    scores = {"published": (row.published_mean, row.published_std), "measured": (row.mean, row.std)}
    return {kind: (mean, std or 0) for kind, (mean, std) in scores.items() if mean is not None}
