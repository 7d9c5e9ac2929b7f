"""Known labels are an input, and no node's own label is."""

import numpy as np
import pandas as pd
import pytest
import torch

import zoo
from tests.runs import MODES, labelled_graph
from zoo.nn.extra_features import LabelFeatures
from zoo.nn.scaling import Scaler
from zoo.trainers.nodes import NodeSource

SIZE = 300
QUICK = {"model.hidden": 16, "train.epochs": 40}
SAMPLED = {
    "neighbor": {"train.mode": "neighbor", "train.batch_size": 90, "train.epochs": 20},
    "metis": {"train.mode": "partition", "train.parts": 2, "train.epochs": 20},
}


def communities(size=SIZE, seed=0):
    """Four communities without features. Nothing but the neighbours' labels tells which is which."""
    rng = np.random.default_rng(seed)
    group = np.arange(size) % 4
    sources = np.repeat(np.arange(size), 4)
    targets = (sources + 4 * rng.integers(1, size // 4, len(sources))) % size
    targets[::10] = rng.integers(size, size=len(targets[::10]))
    nodes = pd.DataFrame({"id": [f"n{number}" for number in range(size)], "kind": np.array(list("abcd"))[group]})
    ids = nodes["id"].to_numpy()
    return nodes, pd.DataFrame({"source": ids[sources], "target": ids[targets]})


def with_targets(nodes):
    """Two values in other units, each with its own gaps."""
    rng, group = np.random.default_rng(0), pd.factorize(nodes["kind"])[0]
    values = {
        "price": 1e6 + 1000 * (group + rng.normal(0, 0.1, len(nodes))),
        "share": group % 2 + rng.normal(0, 0.05, len(nodes)),
    }
    return nodes[["id"]].assign(
        **{name: np.where(rng.random(len(nodes)) < 0.2, np.nan, own) for name, own in values.items()}
    )


def train(model, data, label="kind", out="run", **settings):
    quick = {} if "trees" in model else QUICK
    return zoo.train(model, data, label=label, settings=quick | settings, out=out)


def shares(table):
    return table.set_index("id").filter(like="p_")


@pytest.mark.parametrize(
    ("model", "mode"),
    [
        ("gcn", {}),
        ("flode-heat", {}),
        ("boosted-trees", {}),
        ("trees", {}),
        *(("s2gcn", mode) for mode in SAMPLED.values()),
    ],
)
def test_the_neighbours_labels_solve_communities(model, mode):
    assert train(model, communities(), **mode)["test_mean"] > 0.9


@pytest.mark.parametrize("model", ["gcn", "boosted-trees"])
def test_without_them_communities_are_not_solved(model):
    assert train(model, communities(), **{"model.label_input": False})["test_mean"] < 0.7  # degrees tell a little


@pytest.mark.parametrize("model", ["sage", "boosted-trees"])
def test_several_targets_with_gaps_are_an_input(model):
    nodes, edges = communities()
    result = train(model, (with_targets(nodes), edges), ["price", "share"], **{"data.metric": "r2"})
    scores = result["runs"][0]["scores"]["test"]
    assert min(scores["r2/price"], scores["r2/share"]) > 0.6


@pytest.mark.parametrize("model", ["s2gcn", "boosted-trees"])
def test_a_label_changes_the_neighbours_predictions_and_never_its_own(model):
    nodes, edges = communities()
    predictor = train(model, (nodes, edges)).predictor
    before = predictor.predict((nodes, edges))
    for part in "train", "val", "test":
        node = before["id"][before["split"] == part].iloc[0]
        other = nodes["kind"].map(dict(zip("abcd", "bcda", strict=True)))
        after = predictor.predict((nodes.assign(kind=nodes["kind"].where(nodes["id"] != node, other)), edges))
        changes = (shares(after) - shares(before)).abs().max(axis=1)
        assert changes[node] == 0
        assert changes.any() == (part != "test")


@pytest.mark.parametrize("mode", ["full", "neighbor", "metis", "random"])
def test_no_pass_of_an_epoch_shows_a_label_that_it_learns(mode, monkeypatch):
    """That includes the exact pass whose sums a sampled step uses. Each group is hidden whole."""
    nodes, edges = communities(80)
    nodes = nodes.assign(family=np.arange(80) // 2)
    shown_in, learned_in, exact_passes = {}, {}, []
    features_of, supervised, outputs_of = LabelFeatures.__call__, NodeSource._supervised, NodeSource.outputs_of

    def recording_features(self, is_observed):
        features = features_of(self, is_observed)
        shown_in[features.numpy().tobytes()] = is_observed.copy()
        return features

    def recording_outputs(self, function, *arguments, **inputs):
        if not torch.is_grad_enabled():
            exact_passes.append(inputs["label_features"])
        return outputs_of(self, function, *arguments, **inputs)

    def recording_step(self, graph, inputs, ids, scored, epoch):
        step = supervised(self, graph, inputs, ids, scored, epoch)
        features = self._observed(epoch).features
        torch.testing.assert_close(step.inputs["label_features"], features[ids])
        if mode != "full":
            torch.testing.assert_close(exact_passes[-1], features)
        is_observed, groups = shown_in[features.numpy().tobytes()], self.context.dataset.groups
        assert not np.isin(groups[ids[step.rows.numpy()]], groups[is_observed]).any()
        learned_in.setdefault(epoch, []).extend(ids[step.rows.numpy()])
        return step

    monkeypatch.setattr(LabelFeatures, "__call__", recording_features)
    monkeypatch.setattr(NodeSource, "outputs_of", recording_outputs)
    monkeypatch.setattr(NodeSource, "_supervised", recording_step)
    train("s2gcn", (nodes, edges), **MODES[mode] | {"train.epochs": 5, "train.eval_every": 1, "data.group": "family"})
    assert [bool(learned) for learned in learned_in.values()] == [True] * 5


@pytest.mark.parametrize("model", ["sage", "boosted-trees"])
def test_noise_labels_do_not_come_back_over_two_hops(model):
    """On separate pairs, two hops lead back to the node itself and nowhere else."""
    kinds = np.random.default_rng(0).choice(["a", "b"], 1000)
    nodes = pd.DataFrame({"id": range(1000), "kind": kinds})
    table = train(
        model, (nodes, pd.DataFrame({"source": range(0, 1000, 2), "target": range(1, 1000, 2)}))
    ).predictor.predict((nodes, pd.DataFrame({"source": range(0, 1000, 2), "target": range(1, 1000, 2)})))
    assert (table["prediction"] == kinds).groupby(table["split"]).mean().max() < 0.6


@pytest.mark.parametrize("model", ["gcn", "boosted-trees"])
def test_a_stored_model_holds_its_labels_and_uses_new_ones(model, capsys):
    nodes, edges = communities()
    result = train(model, (nodes, edges))
    result.predictor.save("model.safetensors", labels=True)
    result.predictor.save("bare.safetensors")
    predictor, bare = zoo.load("model.safetensors"), zoo.load("bare.safetensors")
    table = predictor.predict((nodes, edges))
    pd.testing.assert_frame_equal(shares(bare.predict((nodes, edges))), shares(table), atol=1e-5)
    bare.predict((nodes[["id"]], edges))
    assert "No row of this graph has a known label" in capsys.readouterr().err
    without_column = predictor.predict((nodes[["id"]][::-1], edges))
    pd.testing.assert_frame_equal(shares(without_column).loc[table["id"]], shares(table), atol=1e-5)
    assert (table["prediction"] == nodes["kind"])[table["split"] == "test"].mean() == result["test_mean"]
    assert predictor.evaluate((nodes, edges))["test"] == result["test_mean"]

    other, links = (frame.replace("^n", "m", regex=True) for frame in communities(200, seed=1))
    is_given = np.arange(200) % 3 > 0
    found = predictor.predict((other.assign(kind=other["kind"].where(is_given)), links))
    assert (found["prediction"] == other["kind"])[~is_given].mean() > 0.9
    assert "No node" not in capsys.readouterr().err
    predictor.predict((other[["id"]], links))
    assert "No row of this graph has a known label" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["gcn", "boosted-trees"])
def test_on_a_graph_without_labels_the_features_still_count(model):
    def data(seed):
        nodes, edges = communities(seed=seed)
        noise = np.random.default_rng(seed).normal(0, 0.3, SIZE)
        return nodes.assign(size=pd.factorize(nodes["kind"])[0] + noise), edges

    nodes, edges = (frame.replace("^n", "m", regex=True) for frame in data(1))
    found = train(model, data(0), **{"train.epochs": 120}).predictor.predict((nodes.drop(columns="kind"), edges))
    assert (found["prediction"] == nodes["kind"]).mean() > 0.8


def test_the_module_spreads_the_labels_that_it_is_given():
    graph = labelled_graph()
    result = train("s2gcn", graph, label=None)
    tested = graph.ndata["test_mask"]
    with torch.no_grad():
        scores = zoo.load_pretrained("run")(
            graph, graph.ndata["feat"], known_labels=graph.ndata["label"].masked_fill(tested, -1)
        )
    wanted = shares(result.predictor.predict(graph)).to_numpy()
    np.testing.assert_allclose(scores.softmax(1)[tested], wanted[tested], atol=1e-5)


def test_a_model_without_label_input_stores_no_label_and_a_benchmark_gets_none():
    nodes, edges = communities(80)
    assert train("mlp", (nodes, edges), **{"train.epochs": 1}).predictor.card.seen.labels is None
    settings = {"data.cluster_nodes": 20, "train.epochs": 1}
    zoo.compare("dsbm", models=["boosted-trees", "gcn"], trials=1, settings=settings, out="c")
    assert [zoo.load(f"c/{model}").label_use for model in ("boosted-trees", "gcn")] == ["ignored"] * 2


def test_robust_scaling_keeps_the_bulk_apart_beside_a_heavy_tail():
    rng = np.random.default_rng(0)
    rows = np.column_stack(
        [np.r_[rng.normal(50, 2, 990), np.full(10, 1e12)], rng.random(1000) < 0.01, np.full(1000, 7)]
    )
    scaler = Scaler("robust", 3)
    scaler.fit(np.split(rows, 4))
    x = torch.tensor(rows, dtype=torch.float32)
    scaled = scaler(x)
    torch.testing.assert_close(scaled, 1.5 * torch.asinh((x - scaler.shift) * scaler.factor / 1.5))
    assert 0.7 < scaled[:990, 0].std() < 1
    assert scaled.abs().max() < 50
    assert (scaled[:, 1:][x[:, 1] == 0] == 0).all()


def test_the_module_takes_the_known_labels_and_a_new_head():
    graph = labelled_graph()
    x, tested = graph.ndata["feat"], graph.ndata["test_mask"]
    predictor = zoo.train("gcn", graph, settings=QUICK, out="run").predictor
    model = zoo.load_pretrained("run")
    found = model(graph, x, known_labels=graph.ndata["label"].masked_fill(tested, -1)).softmax(1)[:, 1].detach()
    np.testing.assert_allclose(found[tested], predictor.predict(graph)["p_1"][tested.numpy()], atol=1e-5)
    states = model.forward_features(graph, x)
    model.reset_head(5)
    torch.testing.assert_close(model.forward_features(graph, x, known_labels=torch.arange(48) % 5), states)
    assert model(graph, x).shape == (48, 5)
