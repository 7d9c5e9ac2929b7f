"""A checkpoint is what its record says."""

import json
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import zoo
from zoo.runs.result import Result

KEY = "dgl-zoo checkpoint"
FIRST_RELEASE = Path(__file__).parents[1] / "released/format1/finished/split0-seed0/model.safetensors"


def edited(path, change):
    with safe_open(path, "pt") as file:
        record = json.loads(file.metadata()[KEY])
    change(record, weights := load_file(path))
    save_file(weights, "edited.safetensors", {KEY: json.dumps(record)})
    return "edited.safetensors"


@pytest.mark.parametrize(
    "changes",
    [{"hidden": 10**12}, {"hidden": 10**5}, {"layers": 10**12}, {"layers": 90_000}, {"layers": 1}, {"norm": "layer"}],
    ids=str,
)
def test_a_record_that_does_not_fit_is_refused_before_a_model_is_built(changes, monkeypatch):
    monkeypatch.setattr("zoo.runs.predictors.network.build_model", None)
    with pytest.raises(zoo.ZooError, match="does not fit its weights"):
        zoo.load_pretrained(edited(FIRST_RELEASE, lambda record, _: record["settings"]["model"].update(changes)))


@pytest.mark.parametrize("key", ["metric", "files", "split", "settings", "signature", "model"])
def test_a_missing_key_is_named(key):
    with pytest.raises(zoo.ZooError, match=f"lacks '{key}'"):
        zoo.load_pretrained(edited(FIRST_RELEASE, lambda record, _: record.pop(key)))


@pytest.mark.parametrize(
    "change",
    [
        lambda _, weights: weights["head.layers.1.bias"].view(torch.int32).bitwise_xor_(1),
        lambda record, _: record["settings"]["model"].update(activation="relu"),
        lambda record, _: record.pop("digest"),
    ],
)
def test_a_change_that_still_fits_is_found_by_the_digest(change):
    zoo.train("gcn", "dsbm", settings={"data.cluster_nodes": 20}, epochs=1, splits=[0], out="run")
    path = "run/split0-seed0/model.safetensors"
    assert zoo.load_pretrained(edited(path, lambda *_: None)).signature.out_dim == 5
    with pytest.raises(zoo.ZooError, match="digest"):
        zoo.load_pretrained(edited(path, change))


@pytest.mark.parametrize("name", ["model.safetensors", "result.json"])
def test_a_record_that_is_nested_without_end_is_refused(name):
    nested = '{"format": 3, "kind": "checkpoint", "x": ' + "[" * 100_000 + "]" * 100_000 + "}"
    if name == "result.json":
        Path(name).write_text(nested)
    else:
        save_file({"x": torch.zeros(1)}, name, {KEY: nested})
    with pytest.raises(zoo.ZooError, match=r"damaged|Cannot read"):
        Result.read(Path(name)) if name == "result.json" else zoo.load(name)
