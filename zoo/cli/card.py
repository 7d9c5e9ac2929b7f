"""zoo card"""

from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.system.console import note, warn


def card(
    checkpoint: Annotated[str, typer.Argument(help=arguments.CHECKPOINT_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    with_labels: Annotated[
        bool, typer.Option("--with-labels", help="Keep the training labels that the model reads in the file.")
    ] = False,
    plugins: arguments.Plugins = None,
) -> None:
    """Write a folder that is ready to upload: a checkpoint, and its model card."""
    arguments.load_plugins(plugins)

    from zoo.report.model_card import CARD_FILE, write_card

    if held := write_card(checkpoint, out, with_labels):
        warn(f"The file holds some of the training data. {' '.join(held)}")
    note(f"Wrote {out}. Read {out / CARD_FILE} before you share it, and add a licence.")
