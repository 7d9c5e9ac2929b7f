"""A user's own model object, loss, metric and callbacks."""

import json
from functools import partial
from pathlib import Path

import dgl
import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from torch.nn import functional

import zoo
from tests.faults.test_travelling import is_tied, tied_model
from tests.runs import MODES, SMALL, assert_same_run, data_for, history_of, labelled_graph, weights_of
from tests.shops import tastes
from zoo.utils.plugins import code_digest

TRAINING = {key: value for key, value in SMALL.items() if key.startswith("train.")}


def backwards(outputs, targets):
    return functional.cross_entropy(outputs, 1 - targets)


def errors(outputs, targets):
    return (outputs.argmax(1) != targets).float().mean()


@pytest.mark.parametrize("mode", MODES)
def test_a_stopped_run_with_own_code_resumes_in_every_mode(mode):
    entries, settings = [], TRAINING | MODES[mode] | {"train.eval_every": 1}

    def run(out, *callbacks):
        torch.manual_seed(0)
        model = zoo.create_model("s2gcn", 3, 2, "graph" if mode == "batch" else "node", hidden=8, layers=2)
        own = {"loss": torch.nn.CrossEntropyLoss(label_smoothing=0.2), "metric": errors, "callbacks": [*callbacks]}
        return zoo.train(model, data_for(mode), settings=settings, out=out, **own)

    def stop(entry):
        if entry["epoch"] == 3:
            raise KeyboardInterrupt

    whole = run("whole")
    with pytest.raises(KeyboardInterrupt):
        run("stopped", stop)
    assert_same_run(whole, run("stopped", entries.append))
    assert [entry["epoch"] for entry in entries] == [4, 5, 6]
    scores = [entry["val"]["errors"] for entry in history_of(whole)]
    assert whole["metric"] == "errors" and whole["runs"][0]["best_epoch"] - 1 in np.flatnonzero(
        scores == np.min(scores)
    )
    assert whole["test_mean"] == pytest.approx(1 - whole["runs"][0]["scores"]["test"]["accuracy"])


def test_the_loss_is_what_is_learned_and_files_keep_its_name_alone(command):
    settings = SMALL | {"train.select": "loss", "train.epochs": 30}
    result = zoo.train("mlp", labelled_graph(), settings=settings, loss=backwards, out="run")
    assert result["test_mean"] < 0.3 and json.loads(Path("run/result.json").read_text())["own_code"] == {
        "loss": "backwards"
    }
    assert zoo.load("run").evaluate(labelled_graph())["test"] == result["test_mean"]
    with pytest.raises(zoo.ZooError, match="its loss or its metric has changed"):
        zoo.train("mlp", labelled_graph(), settings=settings, loss=functional.cross_entropy, out="run")


def test_the_hash_of_a_loss_follows_its_settings():
    def logging(log, weights):
        def loss(outputs, targets):
            log.append(len(outputs))
            return functional.cross_entropy(outputs, targets, weights)

        return loss

    make = torch.nn.CrossEntropyLoss
    losses = [make(), make(label_smoothing=0.1), make(torch.ones(2)), make(torch.zeros(2)), torch.nn.NLLLoss()]
    losses += [partial(functional.cross_entropy, label_smoothing=share) for share in (0.1, 0.2)]
    losses += [logging([], torch.ones(2)), logging([], torch.zeros(2)), functional.l1_loss, functional.mse_loss]
    assert len(set(map(code_digest, losses))) == len(losses)
    assert code_digest(logging([], torch.ones(2))) == code_digest(losses[7])


def test_own_code_serves_values_links_and_baselines():
    nodes, edges = tastes(40)
    largest = lambda outputs, targets: (outputs - targets).abs().max()  # noqa: E731
    own = {"label": "age", "metric": largest, "seeds": [0, 1]}
    for result in (
        zoo.train("gcn", (nodes, edges), loss=functional.huber_loss, settings=SMALL, **own),
        zoo.train("trees", (nodes, edges), **own),
    ):
        table = result.predictor.predict((nodes, edges))
        worst = (table["prediction"] - nodes["user"]["age"])[table["split"] == "test"].abs().max()
        assert min(result["runs"], key=lambda run: run["val"])["test"] == pytest.approx(worst, rel=1e-4)
    bce, settings = functional.binary_cross_entropy_with_logits, SMALL | {"data.relation": "likes", "train.epochs": 1}
    assert zoo.train("gcn", (nodes, edges), task="links", loss=bce, metric=bce, settings=settings)["test_mean"] > 0


def test_a_callback_sees_the_model_stops_the_run_and_gets_its_end():
    class Watcher(zoo.Callback):
        def on_start(self, state):
            self.state = state

        def on_epoch(self, entry):
            if entry["epoch"] == 2:
                self.state.stop()

        def on_end(self, run):
            self.run = run

    settings = SMALL | {"train.eval_every": 1}
    result = zoo.train("gcn", labelled_graph(), settings=settings, callbacks=[watcher := Watcher()], seeds=[7])
    assert (watcher.run["epochs"], watcher.run["test"], watcher.state.seed) == (2, result["test_mean"], 7)
    assert watcher.state.model.name == "gcn"


def test_a_model_object_starts_from_its_weights_and_gets_the_best(monkeypatch):
    monkeypatch.setattr("zoo.trainers.loop.SECONDS_BETWEEN_SAVES", 0)
    model = tied_model()
    model.encoder.requires_grad_(False)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    result = zoo.train(model, labelled_graph(), settings=TRAINING)
    torch.testing.assert_close(model.state_dict(), weights_of(result))
    assert [torch.equal(before[name], weight) for name, weight in model.state_dict().items()] == [
        name.startswith("encoder") for name in before
    ]
    assert is_tied(model) and is_tied(zoo.load_pretrained(result["folder"]))
    pd.testing.assert_frame_equal(zoo.predict(model, labelled_graph()), result.predictor.predict(labelled_graph()))


def test_another_draw_of_a_new_model_resumes_a_named_folder_alone():
    def run(**where):
        return zoo.train(zoo.create_model("gcn", 3, 2, hidden=4), labelled_graph(), epochs=1, **where)

    assert run(out="named") == run(out="named") and run()["folder"] != run()["folder"]


def test_a_model_object_gets_the_scales_of_a_regression():
    graph = labelled_graph(200, 120)
    graph.ndata["label"] = 500 + 100 * graph.ndata["feat"][:, :2].sum(1)
    result = zoo.train(
        model := zoo.create_model("mlp", 3, 1, hidden=8), graph, settings=TRAINING | {"train.epochs": 60}
    )
    assert (
        result["test_mean"] < 15 and (model(graph, graph.ndata["feat"])[:, 0] - graph.ndata["label"]).abs().mean() < 15
    )


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (lambda: zoo.create_model("gcn", 5, 2), {}, "needs in_dim=3"),
        (tied_model, {"settings": {"model.hidden": 4}}, "Leave out model.hidden"),
        (lambda: torch.nn.Linear(3, 2), {}, "zoo.register_model"),
        (lambda: "gcn", {"loss": "l1"}, "the setting train.loss"),
        (lambda: "gcn", {"loss": torch.nn.CrossEntropyLoss(reduction="none")}, "one number"),
        (lambda: "gcn", {"metric": lambda outputs, targets: 1.0}, "higher_is_better"),
        (lambda: "gcn", {"callbacks": [zoo.Callback]}, "A callback is"),
        (lambda: "trees", {"loss": backwards}, "no network"),
    ],
)
def test_what_cannot_work_is_refused(model, arguments, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train(model(), labelled_graph(), epochs=1, **arguments)


def test_batches_come_again_in_each_epoch_in_a_new_order():
    data = zoo.load_dataset("lr-cluster", train_graphs=7, val_graphs=1, test_graphs=1, cluster_nodes=[5, 9])
    loader = zoo.batches(zoo.create_model("gcn", 7, 6), data, batch_size=2, shuffle=True)
    first, second = (torch.cat([batch.graph.sizes for batch in loader]).tolist() for _ in range(2))
    assert len(loader) == 5 and first != second and sorted(first) == sorted(second) == sorted(data.graphs.sizes)


def test_the_contract_catches_two_hops_in_one_layer():
    @zoo.register_spatial("twice")
    class Twice(zoo.nn.Layer):
        def __init__(self, in_dim, out_dim):
            super().__init__()
            self.mean, self.linear = zoo.nn.Aggregate("mean"), zoo.nn.Linear(in_dim, out_dim)

        def forward(self, graph, x):
            return self.linear(self.mean(graph, self.mean(graph, x)))

    with pytest.raises(zoo.ZooError, match=r"fails in neighbor mode.*serves one hop"):
        zoo.check_model("gcn", spatial="twice", hidden=4, layers=2)


def shapes(library):
    """Paths and stars without features."""
    graphs = [make(size) for size in range(4, 19) for make in (networkx.path_graph, networkx.star_graph)]
    if library == "pyg":
        return list(map(pytest.importorskip("torch_geometric.utils").from_networkx, graphs))
    return list(map(dgl.from_networkx, graphs)) if library == "dgl" else graphs


@pytest.mark.parametrize("library", ["networkx", "dgl", "pyg"])
def test_the_estimators_take_graphs_and_give_the_users_labels(library):
    graphs, names = shapes(library), np.array(["path", "star"] * 15)
    classifier = clone(zoo.GraphClassifier("gcn", epochs=25, lr=0.03, hidden=8))
    assert cross_val_score(classifier, graphs, names, cv=2, scoring="roc_auc").min() > 0.9
    assert (
        classifier.set_params(model="trees", epochs=None, lr=None, hidden=None).fit(graphs, names).score(graphs, names)
        == 1
    )
    sizes = np.column_stack([np.arange(30) // 2, names == "star"])
    regressor = zoo.GraphRegressor("trees").fit(graphs, sizes)
    assert regressor.predict(graphs).shape == (30, 2) and regressor.score(graphs, sizes) > 0.8
