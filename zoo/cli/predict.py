"""zoo predict"""

from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.core.console import note
from zoo.core.files import write_bytes


def predict(
    checkpoint: Annotated[str, typer.Argument(help=arguments.CHECKPOINT_HELP)],
    out: Annotated[Path, typer.Option(metavar="CSV", dir_okay=False, help="The file to write.")],
    dataset: arguments.Dataset = None,
    sets: arguments.Sets = None,
    device: arguments.Device = "auto",
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
) -> None:
    """Write a checkpoint's predictions; for TPUGraphs, the competition's submission file."""
    from zoo.experiment.evaluation import apply_checkpoint
    from zoo.experiment.predictions import predictions

    arguments.load_plugins(plugins)
    table = predictions(apply_checkpoint(checkpoint, dataset, arguments.parse_sets(sets), device, data_dir))
    write_bytes(out, table.to_csv(index=False, lineterminator="\n").encode())
    note(f"Wrote {len(table):,} rows to {out}")
