"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.datasets.catalog import named
from zoo.utils import extensions
from zoo.utils.errors import ZooError, unknown
from zoo.utils.options import typed_value
from zoo.utils.plugins import load_file

CHECKPOINT_HELP = "A pretrained name, a .safetensors file, its URL, hf://owner/name, or a run's or comparison's folder."
ONE_COLUMN = ("id", "source", "target", "weight", "split", "graph", "group", "time", "known", "smiles")
MANY_COLUMNS = ("categorical", "numeric", "text", "ignore")
NAMED_FILE = re.compile(r"[^=/\\]+=.")

Model = Annotated[str, typer.Option(metavar="NAME", help="A name from `zoo list models`.")]
Dataset = Annotated[
    str | None, typer.Option(metavar="NAME", help="A name from `zoo list datasets`, or a folder in TU's format.")
]
Nodes = Annotated[
    list[str] | None,
    typer.Option(metavar="[TYPE=]FILE", help="Your own nodes: id, labels and features. Repeat it for several types."),
]
Edges = Annotated[
    list[str] | None,
    typer.Option(metavar="[TYPE:TYPE=]FILE", help="Your own edges: source and target. Repeat it for each relation."),
]
Keys = Annotated[
    list[str] | None,
    typer.Option("--key", metavar="TYPE.COLUMN=TYPE", help="A column holds the ids of another type. Repeatable."),
]
Features = Annotated[
    list[str] | None,
    typer.Option(metavar="[TYPE=]NPY|NPZ", help="More features, such as words: a row for each row of --nodes."),
]
Smiles = Annotated[Path | None, typer.Option(metavar="FILE", help="Your own molecules: smiles and labels.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="COLUMN", help="The column to predict. Repeat it for several.")
]
Task = Annotated[
    str | None,
    typer.Option(metavar="KIND", help="links; or classification, multilabel or regression, which are inferred."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=NAME", help=f"Repeatable. Roles: {', '.join(ONE_COLUMN + MANY_COLUMNS)}."),
]
Directed = Annotated[
    bool | None,
    typer.Option("--directed/--undirected", help="Whether your edges have a direction; by default as the data shows."),
]
Epochs = Annotated[int | None, typer.Option(metavar="N", help="Short for --set train.epochs=N.")]
Mode = Annotated[str | None, typer.Option(metavar="MODE", help="What a step sees: full, batch, neighbor or partition.")]
Seeds = Annotated[str | None, typer.Option(metavar="0,1", help="The seeds, in place of the recipe's.")]
InitFrom = Annotated[str | None, typer.Option(metavar="CHECKPOINT", help="Fine-tune: start from the weights that fit.")]
FreezeBody = Annotated[bool, typer.Option("--freeze-body", help="With --init-from, leave the body's weights alone.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run's folder; by default under runs/.")]
Recipe = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="A name from `zoo list recipes`, or a TOML file.")
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a model.*, data.* or train.* setting. Repeatable."),
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="Fits side by side; by default as many as cores, GPUs and memory allow.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda[:N]", help="Where to compute.")]
DataDir = Annotated[Path | None, typer.Option(metavar="DIR", help="The raw data's folder, in place of ZOO_DATA_DIR.")]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="Run your file that registers a model, layer or dataset."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def parse_sets(pairs: list[str] | None) -> dict[str, Any]:
    overrides = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise ZooError(f"--set takes KEY=VALUE, such as model.hidden=128, not '{pair}'.")
        overrides[key.strip()] = typed_value(text.strip())
    return overrides


def parse_numbers(flag: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise ZooError(f"{flag} takes whole numbers with commas between them, such as 0,1,2, not '{text}'.") from None


def parse_splits(text: str | None) -> list[int] | str | None:
    return text if text == "all" else parse_numbers("--splits", text)


def parse_data(dataset: str | None, nodes: Nodes, edges: Edges, features: Features, smiles: Smiles) -> Any:
    if not (nodes or edges or features or smiles):
        return named(dataset)
    if dataset:
        raise ZooError("Give --dataset or your own files, not both.")
    return extensions.Files(
        _tables("nodes", nodes), _tables("edges", edges), smiles, features=_tables("features", features)
    )


def _tables(role: str, values: list[str] | None) -> Path | dict[str, Path] | None:
    """Return one file, or several by their types."""
    values = list(dict.fromkeys(values or ()))
    plain = [value for value in values if not NAMED_FILE.match(value) or Path(value).exists()]
    if plain and len(values) > 1:
        remedy = f"Give it once, or name each table: --{role} {'TYPE:TYPE' if role == 'edges' else 'TYPE'}=FILE."
        raise ZooError(f"--{role} is given twice, as {values[0]} and as {values[1]}. {remedy}")
    if plain:
        return Path(plain[0])
    from zoo.datasets.custom.files import by_name

    pairs = (value.split("=", 1) for value in values)
    return by_name(((name, Path(path).expanduser()) for name, path in pairs), role) or None


def parse_reading(pairs: Columns, directed: bool | None, keys: Keys) -> dict[str, Any]:
    """Turn the roles of columns, the direction and the keys into data settings."""
    settings: dict[str, Any] = {} if directed is None else {"data.directed": directed}
    for key in keys or ():
        column, equals, target = key.rpartition("=")
        if not equals:
            raise ZooError(f"--key takes TYPE.COLUMN=TYPE, such as orders.customer=customers, not '{key}'.")
        settings["data.keys"] = settings.get("data.keys", {}) | {column: target}
    for pair in pairs or ():
        role, equals, name = pair.partition("=")
        if not equals:
            raise ZooError(f"--column takes ROLE=NAME, such as id=user, not '{pair}'.")
        if role not in (*ONE_COLUMN, *MANY_COLUMNS):
            raise unknown("role of a column", role, (*ONE_COLUMN, *MANY_COLUMNS))
        earlier = settings.get(f"data.{role}")
        if role in MANY_COLUMNS:
            settings[f"data.{role}"] = [*(earlier or ()), name]
        else:  # several tables may each have their own
            settings[f"data.{role}"] = f"{earlier},{name}" if earlier and "." in earlier + name else name
    return settings


def load_plugins(paths: list[Path] | None) -> tuple[str, ...]:
    """Run the plugin files, and return their paths as a result records them."""
    for path in dict.fromkeys(paths or ()):
        load_file(path)
    return tuple(map(str, paths or ()))
