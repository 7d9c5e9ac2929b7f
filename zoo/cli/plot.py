"""zoo plot"""

import io
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.core.errors import ZooError
from zoo.storage.files import write_bytes
from zoo.system.console import note

SUFFIXES = (".png", ".svg", ".pdf")


def plot(
    kind: Annotated[str, typer.Argument(help="curves, filters, spectrum, energy, variance or influence.")],
    checkpoint: Annotated[str, typer.Argument(help=arguments.CHECKPOINT_HELP)],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="A PNG, SVG or PDF file; KIND.png by default.")
    ] = None,
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    keys: arguments.Keys = None,
    features: arguments.Features = None,
    smiles: arguments.Smiles = None,
    columns: arguments.Columns = None,
    graph: Annotated[int, typer.Option(metavar="N", help="The graph of a collection, counted from 0.")] = 0,
    node: Annotated[str | None, typer.Option(metavar="ID", help="For influence; by default a remote node.")] = None,
    sets: arguments.Sets = None,
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
) -> None:
    """Draw a run's learning curves, or what a trained model does on a graph."""
    out = out or Path(f"{kind}.png")
    if out.suffix.lower() not in SUFFIXES:
        raise ZooError(f"--out must end in {', '.join(SUFFIXES)}.")
    data = arguments.parse_data(dataset, nodes, edges, features, smiles)
    overrides = arguments.parse_sets(sets) | arguments.parse_reading(columns, None, keys)
    arguments.load_plugins(plugins)

    from zoo.report.figures import draw

    picture = io.BytesIO()
    draw(kind, checkpoint, data, overrides, data_dir, graph, node).savefig(picture, format=out.suffix[1:])
    write_bytes(out, picture.getvalue())
    note(f"Wrote {out}")
