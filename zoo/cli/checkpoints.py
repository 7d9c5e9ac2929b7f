"""zoo eval, zoo predict, zoo explain, zoo export, zoo plot and zoo card"""

import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import arguments
from zoo.utils.console import note, warn
from zoo.utils.errors import ZooError
from zoo.utils.files import write_bytes
from zoo.utils.tables import write_table

SUFFIXES = (".png", ".svg", ".pdf")


def evaluate(
    checkpoint: Annotated[str | None, typer.Argument(help=arguments.CHECKPOINT_HELP)] = None,
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    keys: arguments.Keys = None,
    features: arguments.Features = None,
    smiles: arguments.Smiles = None,
    label: arguments.Labels = None,
    columns: arguments.Columns = None,
    directed: arguments.Directed = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score this table or .npy or .npz array.")
    ] = None,
    split: Annotated[int | None, typer.Option(metavar="N", help="The predictions' split; 0 by default.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="The predictions' seed; 0 by default.")] = None,
    name: Annotated[str | None, typer.Option(help="The predictions' model; by default named after --out.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Record the predictions' score there.")] = None,
    sets: arguments.Sets = None,
    device: arguments.Device = "auto",
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    as_json: arguments.Json = False,
) -> None:
    """Score a checkpoint, or any model's predictions, on the validation and the test set."""
    from zoo.report.text import evaluation_text

    arguments.load_plugins(plugins)
    data = arguments.parse_data(dataset, nodes, edges, features, smiles)
    overrides = (
        arguments.parse_sets(sets)
        | arguments.parse_reading(columns, directed, keys)
        | ({"data.label": label} if label else {})
    )
    if checkpoint and (predictions, split, seed, name, out) == (None,) * 5:
        from zoo.runs.predictors.loading import load

        report = load(checkpoint, device).evaluate(data, settings=overrides, data_dir=data_dir)
    elif predictions and dataset and not checkpoint:
        from zoo.automl.outside import evaluate_predictions

        model = name or (out.name if out else predictions.stem)
        report = evaluate_predictions(predictions, model, dataset, split or 0, seed or 0, overrides, data_dir, out)
    else:
        raise ZooError(
            "Give a checkpoint, or else --predictions FILE --dataset NAME with any of --split, --seed, --name, --out."
        )
    print(json.dumps(report, indent=2) if as_json else evaluation_text(report))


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

    from zoo.runs.predictors.loading import load

    predictor = load(checkpoint, device)
    _refuse_overwriting(out, predictor.card.files, data, pairs, sources)
    counts: list[int] = []

    def chunks() -> Iterator[Any]:
        for chunk in predictor.predict_chunks(data, overrides, data_dir, embeddings, coverage, pairs, top, sources):
            counts.append(len(chunk))
            yield chunk

    write_table(out, chunks())
    note(f"Wrote {sum(counts):,} rows to {out}")


def _refuse_overwriting(out: Path, training_files: Mapping[str, str], data: Any, *others: Path | None) -> None:
    inputs = training_files if data is None else {} if isinstance(data, str) else data.given()
    existing = [path for path in (*inputs.values(), *others) if path and Path(path).exists()]
    if out.exists() and (out.suffix == ".safetensors" or any(map(out.samefile, existing))):
        raise ZooError(f"The output would overwrite {out}. Choose another --out.")


def write_figure(out: Path, figure: Any) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=out.suffix[1:].lower())
    write_bytes(out, picture.getvalue())


def explain(
    checkpoint: Annotated[str, typer.Argument(help=arguments.CHECKPOINT_HELP)],
    item: Annotated[str, typer.Option("--id", metavar="ID", help="The node or graph, as zoo predict names it.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="A table such as .csv, or a .png, .svg or .pdf.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="The class or output; by default the top one.")
    ] = None,
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    keys: arguments.Keys = None,
    features: arguments.Features = None,
    smiles: arguments.Smiles = None,
    columns: arguments.Columns = None,
    directed: arguments.Directed = None,
    sets: arguments.Sets = None,
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
) -> None:
    """Tell which nodes, edges and columns one prediction of a network rests on."""
    data = arguments.parse_data(dataset, nodes, edges, features, smiles)
    overrides = arguments.parse_sets(sets) | arguments.parse_reading(columns, directed, keys)
    arguments.load_plugins(plugins)

    from zoo.report.explanation_figures import draw_explanation
    from zoo.report.explanations import explain_prediction, explanation_text
    from zoo.runs.predictors.loading import only_network

    predictor = only_network(checkpoint, "An explanation")
    if out:
        _refuse_overwriting(out, predictor.card.files, data)
    explanation = explain_prediction(predictor, data, item, target, overrides, data_dir)
    print(explanation_text(explanation))
    if out is None:
        return
    if out.suffix.lower() in SUFFIXES:
        write_figure(out, draw_explanation(explanation))
    else:
        write_table(out, iter([explanation.table]))
    note(f"Wrote {out}")


def export(
    checkpoint: Annotated[str, typer.Argument(help=arguments.CHECKPOINT_HELP)],
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The file to write: .onnx or .pt2.")],
    plugins: arguments.Plugins = None,
) -> None:
    """Write a network as ONNX or as a torch.export program, for graphs of any size."""
    arguments.load_plugins(plugins)

    from zoo.runs import export as exporting

    exporting.export(checkpoint, out)
    note(f"Wrote {out}. It gives the network's scores on a graph of another size. zoo.export_inputs makes its inputs.")


def plot(
    kind: Annotated[str, typer.Argument(help="curves, scores, filters, spectrum, energy, variance or influence.")],
    sources: Annotated[list[str], typer.Argument(help="A checkpoint; for curves and scores, folders of runs.")],
    by: Annotated[str | None, typer.Option(metavar="KEY", help="For scores: a setting, such as model.k.")] = None,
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
    """Draw the learning curves or the scores of runs, or what a trained model does on a graph."""
    out = out or Path(f"{kind}.png")
    if out.suffix.lower() not in SUFFIXES:
        raise ZooError(f"--out must end in {', '.join(SUFFIXES)}.")
    data = arguments.parse_data(dataset, nodes, edges, features, smiles)
    overrides = arguments.parse_sets(sets) | arguments.parse_reading(columns, None, keys)
    arguments.load_plugins(plugins)

    from zoo.report.figures import draw

    write_figure(out, draw(kind, sources, data, overrides, data_dir, graph, node, by))
    note(f"Wrote {out}")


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
