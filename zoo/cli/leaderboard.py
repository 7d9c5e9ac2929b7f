"""zoo leaderboard"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.core.errors import ZooError


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    csv = "csv"
    json = "json"
    html = "html"
    ogb = "ogb"
    latex = "latex"


def leaderboard(
    runs: Annotated[
        list[Path] | None, typer.Argument(help="Your own runs' folders, or folders that hold them.")
    ] = None,
    dataset: arguments.Dataset = None,
    form: Annotated[
        Format, typer.Option("--format", help="ogb gives a submission's fields, and latex the suites.")
    ] = Format.table,
    plugins: arguments.Plugins = None,
) -> None:
    """Rank the shipped results and your own, per dataset and protocol, beside published scores."""
    from zoo.datasets.catalog import data_options
    from zoo.leaderboard import page, submission, tables
    from zoo.leaderboard.boards import make_boards
    from zoo.leaderboard.records import records_under, shipped_records
    from zoo.leaderboard.suites import as_latex, suite_tables

    arguments.load_plugins(plugins)
    own = list(records_under(runs or ()))
    if dataset and all(record.dataset != dataset for record in own):
        data_options(dataset)
    shipped = shipped_records()
    suites = [] if dataset else list(suite_tables([*shipped, *own]))
    if not dataset and form != Format.csv:  # the suites' tables have these
        shipped = [record for record in shipped if not record.suite]
    if form == Format.latex:
        if not suites:
            raise ZooError("LaTeX is for suites, so leave out --dataset.")
        text = as_latex(suites)
    elif form == Format.ogb:
        text = submission.as_submissions([record for record in own if dataset in (None, record.dataset)])
    elif boards := make_boards(shipped, own, dataset):
        texts = {"table": tables.as_table, "markdown": tables.as_markdown, "json": tables.as_json, "html": page.as_html}
        text = tables.as_csv(boards) if form == Format.csv else texts[form](boards, suites)
    else:
        raise ZooError(f"There is no result on {dataset} yet. Train a model on it, and give its run's folder.")
    sys.stdout.buffer.write(text.encode())
