"""The core stands without the AutoML layer, and a new kind of task is one class."""

import ast
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.datasets.catalog import CUSTOM_DATA
from zoo.models.registry import list_baselines
from zoo.utils import extensions

ROOT = Path(zoo.__file__).parents[1]
ON_A_BENCHMARK = """
import sys, contextlib, zoo
from zoo.cli.app import main
small = ["--set=data.cluster_nodes=20", "--epochs=2", "--splits=0"]
for words in (
    ["run", "--model=flode-heat", *small, "--out=run"],
    ["run", "--model=flode-heat", *small, "--init-from=run", "--out=tuned"],
    ["eval", "run"],
    ["predict", "run", "--out=table.csv"],
    ["leaderboard", "run"],
):
    try:
        main(words)
    except SystemExit as stop:
        assert not stop.code, words
result = zoo.train("s2gcn", "dsbm", settings={"data.cluster_nodes": 20}, epochs=1, splits=[0])
result.predictor.save("saved.safetensors")
zoo.load_pretrained("saved.safetensors"), zoo.load("s2gcn.peptides-func")
print("Loaded:", [name for name in sys.modules if name.startswith(("zoo.automl", "zoo.datasets.custom"))])
"""


def test_a_benchmark_and_its_checkpoint_load_nothing_of_the_automl_layer():
    done = subprocess.run([sys.executable, "-c", ON_A_BENCHMARK], capture_output=True, text=True)
    assert done.stdout.endswith("Loaded: []\n"), done.stdout[-2000:] + done.stderr[-2000:]


def test_every_extension_exists():
    entries = {name: entry for name, entry in vars(extensions).items() if isinstance(entry, extensions.Extension)}
    assert {name: entry.load().__name__ for name, entry in entries.items()} == {name: name for name in entries}


def test_no_shared_code_compares_the_name_of_a_task_a_model_or_a_dataset():
    names = {"classification", "multilabel", "regression", "links", "ranking", CUSTOM_DATA}
    names |= {*zoo.list_models(), *list_baselines(), *zoo.list_datasets()}
    # These own such names, or read them from earlier formats.
    owners = (
        "zoo/models/",
        "datasets/benchmarks/",
        "datasets/generated/",
        "zoo/utils/formats",
        "datasets/custom/options",
    )
    found = []
    for path in (path for folder in ("zoo", "datasets", "trainers") for path in (ROOT / folder).rglob("*.py")):
        name = path.relative_to(ROOT).as_posix()
        for node in () if name.startswith(owners) else ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Compare) and not isinstance(node.ops[0], ast.Is | ast.IsNot):
                sides = [part for side in (node.left, *node.comparators) for part in getattr(side, "elts", [side])]
                found += [f"{name}:{node.lineno}" for side in sides if getattr(side, "value", None) in names]
    assert not found


def test_a_new_kind_of_task_is_one_class(command):
    """The class is the one that the manual shows."""
    text = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    exec(text.split("```py\n")[1].split("```")[0], names := {"__name__": __name__})
    data = zoo.load_dataset("dsbm", cluster_nodes=40)
    x = np.random.default_rng(0).normal(size=(len(data.labels), 1)).astype(np.float32)
    counts = np.random.default_rng(1).poisson(np.exp(1.5 + x)).astype(np.float32)
    data = replace(data, node_values=x, labels=counts, task=names["Counts"].of("node", 1), splits=data.splits[:1])
    result = zoo.train("mlp", data, recipe="plain", settings={"train.lr": 0.01}, epochs=100, out="run")
    assert result["test_mean"] < 0.7 * data.constant_score(data.splits[0], data.splits[0].test)
    predictor = zoo.load("run")
    assert type(predictor.card.make_task()) is names["Counts"]
    assert predictor.evaluate(data)["test"] == pytest.approx(result["test_mean"])
    assert predictor.predict(data)["prediction"].mean() == pytest.approx(counts.mean(), rel=0.25)
