"""Boards as one HTML page that needs no other file."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template

from zoo.leaderboard.boards import Board, Row
from zoo.leaderboard.suites import CAPTION, SuiteTable
from zoo.leaderboard.tables import HEADER, INTRODUCTION, cells

TEMPLATE = Path(__file__).parent / "page.html"
PLOT_WIDTH = 200
PLOT_AFTER = HEADER.index("Measured")


def as_html(boards: Sequence[Board], suites: Sequence[SuiteTable]) -> str:
    firsts = {board.dataset: number for number, board in reversed(list(enumerate(boards)))}
    links = " ".join(f'<a href="#board{firsts[name]}">{escape(name)}</a>' for name in sorted(firsts))
    sections = "\n".join([*map(_suite, suites), *(_section(number, board) for number, board in enumerate(boards))])
    page = Template(TEMPLATE.read_text(encoding="utf-8"))
    return page.substitute(introduction=escape(INTRODUCTION), links=links, sections=sections)


def _suite(table: SuiteTable) -> str:
    header, *body = table.grid()
    head = "".join(f"<th><button>{escape(name)}</button></th>" for name in header)
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in body)
    return (
        f"<section><h2>Suite {escape(table.title)}</h2><p>{escape(CAPTION)}</p>"
        f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></section>"
    )


def _intervals(row: Row) -> dict[str, tuple[float, float]]:
    scores = {"published": (row.published_mean, row.published_std), "measured": (row.mean, row.std)}
    return {kind: (mean, std or 0) for kind, (mean, std) in scores.items() if mean is not None}


def _plot(row: Row, low: float, high: float) -> str:
    def x(value: float) -> str:
        return f"{6 + (PLOT_WIDTH - 12) * ((value - low) / (high - low) if high > low else 0.5):.1f}"

    marks, intervals = "", _intervals(row)
    for kind, (mean, std) in intervals.items():
        y = 11 if len(intervals) == 1 else 6 if kind == "measured" else 16
        marks += f'<g class="{kind}"><path d="M{x(mean - std)} {y}H{x(mean + std)}"/>'
        marks += f'<circle cx="{x(mean)}" cy="{y}" r="3.5"/></g>'
    return f'<td><svg width="{PLOT_WIDTH}" height="22" aria-hidden="true">{marks}</svg></td>'


def _section(number: int, board: Board) -> str:
    ends = [mean + side * std for row in board.rows for mean, std in _intervals(row).values() for side in (-1, 1)]
    low, high = min(ends, default=0), max(ends, default=0)
    header = [f"<th><button>{name}</button></th>" for name in (*HEADER, "Command")]
    header.insert(PLOT_AFTER + 1, f'<th><div class="axis"><span>{low:.3f}</span><span>{high:.3f}</span></div></th>')
    lines = []
    for row in board.rows:
        columns = [f"<td>{escape(cell)}</td>" for cell in cells(row)]
        columns.insert(PLOT_AFTER + 1, _plot(row, low, high))
        command = f"<details><summary>show</summary><code>{escape(row.command)}</code></details>" if row.command else ""
        lines.append(f"<tr>{''.join(columns)}<td>{command}</td></tr>")
    return (
        f'<section id="board{number}"><h2>{escape(board.title)}</h2><p>{escape(board.caption)}</p>'
        f"<table><thead><tr>{''.join(header)}</tr></thead><tbody>{''.join(lines)}</tbody></table></section>"
    )
