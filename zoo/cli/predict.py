"""zoo predict"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import arguments
from zoo.core.errors import ZooError
from zoo.storage.tables import write_table
from zoo.system.console import note


def predict(
    checkpoint: Annotated[str, typer.Argument(help=arguments.CHECKPOINT_HELP)],
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The file to write: .csv, .parquet, .feather or .xlsx.")
    ],
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    keys: arguments.Keys = None,
    features: arguments.Features = None,
    smiles: arguments.Smiles = None,
    columns: arguments.Columns = None,
    directed: arguments.Directed = None,
    embeddings: Annotated[bool, typer.Option("--embeddings", help="Add the states that the head reads.")] = False,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Mark unreadable SMILES in a column error, and go on.")
    ] = False,
    coverage: Annotated[
        float | None, typer.Option(metavar="0.9", help="With a comparison: add intervals or sets of this coverage.")
    ] = None,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For links: score these sources and targets.")
    ] = None,
    top: Annotated[int | None, typer.Option(metavar="K", help="For links: propose K new ones for each node.")] = None,
    sources: Annotated[
        Path | None, typer.Option("--for", metavar="FILE", help="With --top: only for these ids, and exactly.")
    ] = None,
    sets: arguments.Sets = None,
    device: arguments.Device = "auto",
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
) -> None:
    """Write a checkpoint's predictions for its own data or for new data; for TPUGraphs, a submission."""
    data = arguments.parse_data(dataset, nodes, edges, features, smiles)
    overrides = (
        arguments.parse_sets(sets)
        | arguments.parse_reading(columns, directed, keys)
        | ({"data.skip_bad": True} if skip_bad else {})
    )
    arguments.load_plugins(plugins)

    from zoo.datasets.own.read import paths_of
    from zoo.predictors.loading import load

    predictor = load(checkpoint, device)
    inputs = predictor.card.files if data is None else paths_of(data)
    existing = [path for path in (*inputs.values(), pairs, sources) if path and Path(path).exists()]
    if out.exists() and (out.suffix == ".safetensors" or any(map(out.samefile, existing))):
        raise ZooError(f"The predictions would overwrite {out}. Choose another --out.")
    counts: list[int] = []

    def chunks() -> Iterator[Any]:
        for chunk in predictor.predict_chunks(data, overrides, data_dir, embeddings, coverage, pairs, top, sources):
            counts.append(len(chunk))
            yield chunk

    write_table(out, chunks())
    note(f"Wrote {sum(counts):,} rows to {out}")
