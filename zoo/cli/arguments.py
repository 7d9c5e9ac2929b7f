"""Arguments that several commands share."""

import runpy
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.core.errors import ZooError

CHECKPOINT_HELP = "A pretrained name, a .safetensors file or a run's folder."
Dataset = Annotated[str | None, typer.Option(metavar="NAME", help="A name from `zoo list datasets`.")]
Recipe = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="A name from `zoo list recipes`, or a TOML file.")
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a model.*, data.* or train.* setting. Repeatable."),
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda[:N]", help="Where to compute.")]
DataDir = Annotated[Path | None, typer.Option(metavar="DIR", help="The raw data's folder, in place of ZOO_DATA_DIR.")]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE", help="Run your Python file that registers a model.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def parse_sets(pairs: list[str] | None) -> dict[str, Any]:
    overrides = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise ZooError(f"--set takes KEY=VALUE, such as model.hidden=128, not '{pair}'.")
        overrides[key.strip()] = _value(text.strip())
    return overrides


def _value(text: str) -> Any:
    """A TOML value, where a list may go without brackets and a word without quotes."""
    for form in (text, f"[{text}]"):
        try:
            return tomllib.loads(f"value = {form}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    return text


def parse_numbers(flag: str, text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise ZooError(f"{flag} takes whole numbers with commas between them, such as 0,1,2, not '{text}'.") from None


def load_plugins(paths: list[Path] | None) -> None:
    for path in paths or ():
        if not path.is_file():
            raise ZooError(f"There is no plugin file {path}.")
        runpy.run_path(str(path), run_name=path.stem)
