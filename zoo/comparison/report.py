"""A comparison as one HTML page that loads nothing. All that comes from the data is escaped."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from zoo.comparison.rows import Row
from zoo.comparison.text import HEADER, cells, remarks

MOST_POINTS, MOST_TARGETS, MOST_CLASSES = 2000, 12, 40
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #1c2128 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: left; border-bottom: 1px solid #d8dee4 }
.rows td:not(:last-child) { white-space: nowrap }
.rows tr:nth-child(2) { font-weight: 600; background: #eaf2fb }
figure { display: inline-block; margin: 0 1.5rem 1.5rem 0; vertical-align: top; max-width: 100%; overflow-x: auto }
figure td { text-align: right }
svg { font-size: 11px }
code { overflow-wrap: anywhere }
"""


def _row(tag: str, texts: Iterable[Any]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(str(text))}</{tag}>' for text in texts)}</tr>"


def html_table(table: Mapping[str, Any]) -> str:
    return f'<table class="rows">{_row("th", HEADER)}{"".join(_row("td", row) for row in cells(table))}</table>'


def _scatter(truth: np.ndarray, predicted: np.ndarray) -> str:
    every = slice(None, None, 1 + len(truth) // MOST_POINTS)
    low, high = min(truth.min(), predicted.min()), max(truth.max(), predicted.max())
    xs, ys = (300 * (values[every] - low) / (high - low or 1) for values in (truth, predicted))
    dots = "".join(f'<circle cx="{x:.1f}" cy="{300 - y:.1f}" r="2.2"/>' for x, y in zip(xs, ys, strict=True))
    ticks = "".join(
        f'<text x="{at}" y="318" text-anchor="middle">{text}</text>'
        f'<text x="-8" y="{304 - at}" text-anchor="end">{text}</text>'
        for at in (0, 100, 200, 300)
        for text in [f"{low + (high - low) * at / 300:.4g}"]
    )
    return (
        '<svg viewBox="-70 -10 400 350" width="400" role="img" aria-label="Predicted against true">'
        f'<path d="M0 0V300H300M0 300L300 0" fill="none" stroke="#8c959f"/><g fill="#1f6feb" opacity=".5">{dots}</g>'
        f'{ticks}<text x="140" y="336">True</text><text transform="rotate(-90)" x="-175" y="-58">Predicted</text></svg>'
    )


def _confusion(truth: np.ndarray, predicted: np.ndarray, names: Sequence[str]) -> str:
    """Of the commonest classes, if there are many."""
    kept = np.sort(np.argsort(-np.bincount(truth, minlength=len(names)), kind="stable")[:MOST_CLASSES])
    lines = [_row("th", ["True ↓, predicted →", *(names[number] for number in kept)])]
    for number in kept:
        counts = np.bincount(predicted[truth == number], minlength=len(names))
        shades = 0.55 * counts / max(counts.sum(), 1)
        row = (f'<td style="background:rgba(31,111,235,{shades[other]:.2f})">{counts[other]}</td>' for other in kept)
        lines.append(f"<tr><th>{escape(names[number])}</th>{''.join(row)}</tr>")
    return f"<table>{''.join(lines)}</table>"


def _figures(chosen: Row, ids: np.ndarray, expected: np.ndarray) -> Iterator[str]:
    dataset = chosen.protocol.dataset
    task, labels = dataset.task, dataset.labels[dataset.label_rows(ids)]
    if names := getattr(task, "class_names", None):
        yield f"<figure>{_confusion(labels[labels >= 0], expected.argmax(1)[labels >= 0], names)}</figure>"
        return
    for place, name in enumerate((task.names or task.target_names)[:MOST_TARGETS]):
        if (known := ~np.isnan(labels[:, place])).any():
            truth, found = labels[known, place], expected[known, place]
            is_value = task.kind == "regression"
            drawn = (
                _scatter(truth, found)
                if is_value
                else _confusion(truth.astype(int), (found > 0.5).astype(int), ("no", "yes"))
            )
            yield f"<figure><figcaption>{escape(name)}</figcaption>{drawn}</figure>"


def as_html(table: Mapping[str, Any], chosen: Row, command: str) -> str:
    def items(texts: Iterable[str]) -> str:
        return f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in texts) or '<li>None.</li>'}</ul>"

    first = chosen.protocol.runs[0]
    part, found = (
        ("test", chosen.tested(first)) if len(chosen.tested(first)[0]) else ("held-out", chosen.held_out(first))
    )
    title = escape(f"{table['chosen']} is chosen on {table['dataset']}")
    settings = (
        f"{row['model']}: {', '.join(f'{key} = {value}' for key, value in row['settings'].items()) or 'its recipe'}"
        + f"; weights in {row['checkpoint']}" * bool(row["checkpoint"])
        for row in table["rows"]
        if row["settings"] or row["checkpoint"]
    )
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
            f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>",
            f"<p>{escape(str(chosen.protocol.dataset))}. <code>{escape(command)}</code></p>",
            html_table(table),
            *(f"<p>{escape(text)}</p>" for text in remarks(table)),
            f"<h2>Warnings</h2>{items(table['warnings'])}",
            f"<h2>The chosen model on the {part} data</h2>",
            *_figures(chosen, *found),
            f"<h2>Settings</h2>{items(settings)}</html>\n",
        ]
    )
