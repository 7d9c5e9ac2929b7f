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
    shows_all: Annotated[
        bool, typer.Option("--all", help="Also warm-up stages, small sizes, other protocols and sampled modes.")
    ] = False,
    plugins: arguments.Plugins = None,
) -> None:
    """Rank the shipped results and your own, per dataset and protocol, beside published scores."""
    from zoo.datasets.catalog import data_options
    from zoo.report import pages, submission, tables
    from zoo.report.boards import main_results, make_boards, shipped_results
    from zoo.report.suites import as_latex, suite_tables
    from zoo.runs.result import results_under

    arguments.load_plugins(plugins)
    own = list(results_under(runs or ()))
    if dataset and all(result.dataset != dataset for result in own):
        data_options(dataset)
    shipped = shipped_results()
    suites = [] if dataset else list(suite_tables([*shipped, *own]))
    if not dataset and form != Format.csv:  # the suites' tables have these
        shipped = [result for result in shipped if not result.suite]
    if not (shows_all or dataset or form in (Format.csv, Format.json)):
        shipped = main_results(shipped, own)
    if form == Format.latex:
        if not suites:
            raise ZooError("LaTeX is for suites, so leave out --dataset.")
        text = as_latex(suites)
    elif form == Format.ogb:
        text = submission.as_submissions([result for result in own if dataset in (None, result.dataset)])
    elif boards := make_boards(shipped, own, dataset):
        texts = {
            "table": tables.as_table,
            "markdown": tables.as_markdown,
            "json": tables.as_json,
            "html": pages.leaderboard_page,
        }
        text = tables.as_csv(boards) if form == Format.csv else texts[form](boards, suites)
    else:
        raise ZooError(f"There is no result on {dataset} yet. Train a model on it, and give its run's folder.")
    sys.stdout.buffer.write(text.encode())
