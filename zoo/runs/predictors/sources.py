"""The checkpoints inside the package, and what a checkpoint's name can mean. This imports no PyTorch."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import safe_open

from zoo.datasets.tasks.metrics import selection_score
from zoo.runs.predictors.remote import fetch, is_remote
from zoo.utils.errors import ZooError, unknown
from zoo.utils.files import read_record
from zoo.utils.formats import migrate
from zoo.utils.paths import CHECKPOINT_FILE, COMPARISON_FILE, RESULT_FILE, RUN_FILE, SETTINGS_FILE

FOLDER = Path(__file__).parents[2] / "pretrained"


def list_pretrained() -> list[str]:
    """Return the names of the checkpoints that ship with the package."""
    return sorted(path.stem for path in FOLDER.glob("*.safetensors"))


def pretrained_card(name: str) -> dict[str, Any]:
    """Return a shipped checkpoint's record, with the ``data`` that it was trained on and what ``transfers``."""
    with safe_open(FOLDER / f"{name}.safetensors", "np") as file:
        record = migrate(json.loads(file.metadata()["dgl-zoo checkpoint"]), name, "checkpoint")
    return record | tomllib.loads((FOLDER / "cards.toml").read_text(encoding="utf-8"))[name]


def comparison_of(name: str | Path) -> tuple[Path, str | None] | None:
    """Return the folder of the comparison that `name` means, and the row if it means one."""
    if is_remote(name):
        return None
    path = Path(name)
    if (path / COMPARISON_FILE).is_file():
        return path, None
    parent = path.resolve().parent
    is_row = path.is_dir() and not (path / SETTINGS_FILE).exists() and (parent / COMPARISON_FILE).is_file()
    return (parent, path.resolve().name) if is_row else None


def locate_checkpoint(name: str | Path) -> Path:
    """Find the file that a path, a run's folder, an address or a pretrained name means."""
    if is_remote(name):
        return fetch(str(name))
    path = Path(name)
    if path.is_file():
        return path
    if (path / CHECKPOINT_FILE).is_file():
        return path / CHECKPOINT_FILE
    if path.is_dir():
        checkpoints = sorted(path.glob(f"split*-seed*/{CHECKPOINT_FILE}"))
        if not checkpoints:
            raise ZooError(
                f"{path} holds no checkpoint. Give the folder of one experiment, the one with {RESULT_FILE}."
            )
        return best_checkpoint(checkpoints)
    if name in list_pretrained():
        return FOLDER / f"{name}.safetensors"
    if path.name != name or path.suffix == ".safetensors":
        raise ZooError(
            f"There is no file or folder {path}. Give a .safetensors file, a run's folder, a URL or a pretrained name."
        )
    raise unknown("checkpoint file, run folder or pretrained name", str(name), list_pretrained())


def best_checkpoint(checkpoints: Sequence[Path]) -> Path:
    """Choose the checkpoint of the finished run with the best validation score, or else the first."""
    ranking = {}
    for path in checkpoints:
        if path.with_name(RUN_FILE).exists():
            run = read_record(path.with_name(RUN_FILE), "run record")
            score = selection_score(run["metric"], run["scores"]["val"])
            if score is not None:
                ranking[path] = run["status"] == "finished", score
    return max(ranking, key=ranking.__getitem__, default=checkpoints[0])
