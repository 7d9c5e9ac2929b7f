"""What holds for every kind of fitted model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.own_files import CHAINS, FILES, read, save, tables
from zoo.automl.baselines.base import Baseline
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.datasets.problem import encode
from zoo.models import registry

SMALL = {"model.hidden": 8, "train.epochs": 3}
MOLECULES = pd.DataFrame(CHAINS, columns=["smiles", "role"])


def fit(model, data, out="run", **settings):
    settings |= {} if model in registry.list_baselines() else SMALL
    return zoo.train(model, data, label="role", settings=settings, out=out)


def with_split(size=60):
    nodes, edges = tables(size)
    nodes.loc[::7, "age"] = np.nan
    return nodes.assign(split=np.resize(["train"] * 3 + ["val", "test"], size)), edges


@pytest.mark.parametrize("model", [*registry.list_baselines(), "gcn", "s2gcn", "flode-heat"])
def test_a_saved_model_predicts_and_scores_as_the_fitted_one(model):
    data, query = MOLECULES if model == "fingerprint-kernel" else tables(), {}
    if model == "common-neighbors":
        result, query = zoo.train(model, data, task="links"), {"top": 2}
    else:
        result = fit(model, data)
    result.predictor.save("one.safetensors")
    loaded = zoo.load("one.safetensors")
    pd.testing.assert_frame_equal(loaded.predict(data, **query), result.predictor.predict(data, **query))
    assert loaded.evaluate(data)["test"] == pytest.approx(result["test_mean"])


def test_an_ensemble_is_one_file_with_its_held_out_errors():
    models = ["trees", "label-propagation", "gcn", "correct-and-smooth", "ensemble"]
    zoo.compare(tables(), label="role", models=models, trials=1, settings=SMALL, out="c")
    for row in models:
        zoo.load(f"c/{row}").save("one.safetensors")
        found = [zoo.load(path).predict(tables(), coverage=0.8) for path in (f"c/{row}", "one.safetensors")]
        pd.testing.assert_frame_equal(*found)


@pytest.mark.parametrize("model", ["trees", "gcn"])
def test_a_test_row_changes_no_encoder(model, monkeypatch):
    # The rows' order decides how a mean is rounded, and follows from all rows.
    monkeypatch.setattr("zoo.datasets.custom.read.in_canonical_order", lambda problem: problem)
    nodes, edges = with_split()
    is_test = nodes["split"] == "test"
    other = nodes.assign(age=nodes["age"].mask(is_test, 1e9), city=nodes["city"].mask(is_test, "Quito"))
    one, two = fit(model, (nodes, edges), "one"), fit(model, (other, edges), "two")
    assert one.predictor.card.encoder == two.predictor.card.encoder


def test_each_split_has_an_encoder_of_its_own_training_rows():
    nodes, edges = with_split()
    problem = read_problem((nodes.drop(columns="split"), edges), CustomOptions(label=("role",), folds=3))
    fills = [encode(problem, split.train)[0].nodes[-1].fill for split in problem.dataset.splits]
    ages = nodes.set_index("id")["age"][problem.item_names]
    assert fills == pytest.approx([ages.iloc[split.train].mean() for split in problem.dataset.splits])
    assert len(set(fills)) == 3


def test_a_table_keeps_its_dtypes():
    nodes, edges = tables()
    nodes = nodes.assign(id=np.arange(60) + 2**60, ward=pd.Categorical(np.arange(60) % 3), role=nodes["age"] > 40)
    ids = dict(zip(tables()[0]["id"], nodes["id"], strict=True))
    data = nodes, edges.assign(source=edges["source"].map(ids), target=edges["target"].map(ids))
    predictor = fit("trees", data).predictor
    found = predictor.predict(data)
    assert found["id"].equals(nodes["id"])
    assert found["prediction"].dtype == bool
    assert {column.name: column.categories for column in predictor.card.encoder.nodes}["ward"] == ("0", "1", "2")


def test_other_groups_are_another_experiment():
    nodes, edges = with_split(100)
    first, second = (nodes.assign(ward=wards) for wards in (np.arange(100) // 5, np.arange(100) % 20))
    fit("trees", (first, edges), **{"data.group": "ward"})
    with pytest.raises(zoo.ZooError, match="its data differ"):
        fit("trees", (second, edges), **{"data.group": "ward"})


PLUGIN = """
import zoo
FACTOR = {}

def scale(states):
    return FACTOR * states

@zoo.register_model("mine")
class Mine(zoo.nn.Linear):
    def __init__(self, options):
        super().__init__(options.hidden, options.hidden)

    def forward(self, graph, states):
        return scale(super().forward(states))
"""


@pytest.mark.parametrize(
    "words",
    ["run --model=mine", "sweep --model=mine --trials=1", "compare --models=mine --trials=1"],
)
def test_a_plugins_changed_code_is_another_experiment(command, forget_plugins, words):
    save(*tables())
    arguments = [*words.split(), *FILES, "--label=role", "--plugin=mine.py", "--set=train.epochs=1"]
    for text, folders in (PLUGIN.format(1), 1), ("# a comment\n" + PLUGIN.format(1), 1), (PLUGIN.format(0.5), 2):
        Path("mine.py").write_text(text)
        forget_plugins()
        command(*arguments)
        assert len(list(Path("runs").iterdir())) == folders


class NearestMean(Baseline):
    """Answers with the class whose mean of the last feature is nearest."""

    def fit(self, rows, truth, options, seed):
        return {"means": truth.T @ self.dataset.node_values[rows, -1] / truth.sum(0)}

    def predict(self, arrays, rows):
        distances = np.abs(self.dataset.node_values[rows, -1:] - arrays["means"])
        return np.eye(distances.shape[1])[distances.argmin(1)]


def test_a_new_baseline_is_one_class_and_one_line(command, monkeypatch):
    line = {"nearest-mean": registry.BaselineEntry("The nearest class mean", f"{__name__}:NearestMean")}
    monkeypatch.setattr(registry, "_BASELINES", registry._BASELINES | line)
    nodes, edges = tables()
    save(nodes, edges)
    for name, flag in ("run", "--model"), ("sweep", "--model"), ("compare", "--models"):
        result = json.loads(command(name, f"{flag}=nearest-mean", *FILES, "--label=role", f"--out={name}", "--json"))
        folder = "sweep/trial1" if name == "sweep" else name
        assert result["test_mean"] == json.loads(command("eval", folder, "--json"))["test"] == 1
        command("predict", folder, f"--out={name}.csv")
        assert read(f"{name}.csv")["prediction"].tolist() == nodes["role"].tolist()
