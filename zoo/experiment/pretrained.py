"""The checkpoints inside the package, and what a checkpoint's name can mean. This imports no PyTorch."""

import json
import tomllib
from pathlib import Path
from typing import Any

from safetensors import safe_open

from zoo.core.errors import ZooError, unknown
from zoo.experiment.folder import CHECKPOINT_FILE, COMPARISON_FILE, SETTINGS_FILE, best_checkpoint

FOLDER = Path(__file__).parents[1] / "pretrained"


def list_pretrained() -> list[str]:
    """The names of the checkpoints that ship with the package."""
    return sorted(path.stem for path in FOLDER.glob("*.safetensors"))


def pretrained_card(name: str) -> dict[str, Any]:
    """The checkpoint's own record, with the ``data`` that it was trained on and what ``transfers``."""
    with safe_open(FOLDER / f"{name}.safetensors", "np") as file:
        record = json.loads(file.metadata()["dgl-zoo checkpoint"])
    return record | tomllib.loads((FOLDER / "cards.toml").read_text(encoding="utf-8"))[name]


def comparison_of(name: str | Path) -> tuple[Path, str | None] | None:
    """The folder of the comparison that `name` means, and the row if it means one."""
    if ((path := Path(name)) / COMPARISON_FILE).is_file():
        return path, None
    is_row = (
        path.is_dir() and not (path / SETTINGS_FILE).exists() and (path.resolve().parent / COMPARISON_FILE).is_file()
    )
    return (path.resolve().parent, path.resolve().name) if is_row else None


def locate_checkpoint(name: str | Path) -> Path:
    path = Path(name)
    if path.is_file():
        return path
    if comparison_of(path):
        raise ZooError(
            f"{path} holds a comparison, which zoo predict and zoo eval read. For one network of it, give the "
            ".safetensors file that the comparison's report names."
        )
    if path.is_dir():
        return path / CHECKPOINT_FILE if (path / CHECKPOINT_FILE).is_file() else best_checkpoint(path)
    if name in list_pretrained():
        return FOLDER / f"{name}.safetensors"
    if path.name != name or path.suffix == ".safetensors":
        raise ZooError(
            f"There is no file or folder {path}. Give a .safetensors file, a run's folder or a pretrained name."
        )
    raise unknown("checkpoint file, run folder or pretrained name", str(name), list_pretrained())
