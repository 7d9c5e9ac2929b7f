"""The leaderboard as an HTML page that loads nothing. The templates escape all text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from zoo.report import tables
from zoo.report.boards import Board, Row
from zoo.report.suites import CAPTION, SuiteTable


def leaderboard_page(boards: Sequence[Board], suites: Sequence[SuiteTable]) -> str:
    first_boards: dict[str, int] = {}
    for number, board in enumerate(boards):
        first_boards.setdefault(board.dataset, number)
    return render(
        "leaderboard.html",
        introduction=tables.INTRODUCTION,
        first_boards=first_boards,
        suites=suites,
        suite_caption=CAPTION,
        boards=[{"board": board, **_plotted(board)} for board in boards],
        header=tables.HEADER,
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
    rows = [{"cells": tables.cells(row), "command": row.command, "scores": _scores(row)} for row in board.rows]
    ends = [mean + side * std for row in board.rows for mean, std in _scores(row).values() for side in (-1, 1)]
    return {"rows": rows, "low": min(ends, default=0), "high": max(ends, default=0)}


def _scores(row: Row) -> dict[str, tuple[float, float]]:
    scores = {"published": (row.published_mean, row.published_std), "measured": (row.mean, row.std)}
    return {kind: (mean, std or 0) for kind, (mean, std) in scores.items() if mean is not None}
