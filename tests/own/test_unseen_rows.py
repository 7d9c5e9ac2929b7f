"""A score is about rows that the model never saw. The labels here are mostly coin flips, which only a leak predicts."""

from pathlib import Path

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import zoo
from tests.own_files import load, save, tables
from tests.runs import labelled_graph
from zoo.automl.search.candidates import Estimate
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem

RINGS = ["c1ccccc1", "c1ccncc1", "C1CCCCC1", "C1CCNCC1", "c1ccsc1", "c1ccoc1", "C1CCCC1", "C1CC1"]
SCAFFOLDS = [left + "C" + right for left in RINGS[:4] for right in RINGS[4:]]
RNG = np.random.default_rng(0)
SIGNAL = RNG.normal(size=60)


def coins(size=200, seed=0, width=20):
    rng = np.random.default_rng(seed)
    nodes = pd.DataFrame(rng.normal(size=(size, width))).add_prefix("x")
    edges = pd.DataFrame(rng.integers(size, size=(2 * size, 2)), columns=["source", "target"])
    return nodes.assign(id=range(size), y=rng.choice(["a", "b"], size)), edges


def accuracy(predictor, data, rows):
    return (predictor.predict(data)["prediction"] == data[0]["y"].to_numpy())[rows].mean()


def flipped(nodes, rows):
    return nodes.assign(y=nodes["y"].mask(rows, nodes["y"].map({"a": "b", "b": "a"})))


CHANGES = {
    "a label": lambda nodes, edges: (flipped(nodes, nodes["id"] == 0), edges),
    "all features": lambda nodes, edges: (flipped(nodes.round(2), nodes["id"] == 0), edges),
    "all edges": lambda nodes, edges: (flipped(nodes, nodes["id"] == 0), coins(seed=1)[1]),
    "all but the labels": lambda nodes, edges: (nodes.round(2), coins(seed=1)[1]),
    "all ids": lambda nodes, edges: (nodes.assign(id=199 - nodes["id"]), 199 - edges),
    "all ids and a label": lambda nodes, edges: (flipped(nodes, nodes["id"] == 0).eval("id = id + 500"), edges + 500),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_checkpoint_knows_its_rows_after_a_change(change):
    zoo.train("trees", coins(), label="y", out="run").predictor.save("alone.safetensors")
    predictor, parts = zoo.load("alone.safetensors"), pd.read_csv("run/split.csv")["split"]
    data = CHANGES[change](*coins())
    assert predictor.evaluate(data)["test"] == accuracy(predictor, data, parts == "test")
    if change != "all but the labels":  # which a prediction does not read
        assert list(predictor.predict(data)["split"]) == list(parts)


def test_new_rows_are_test_rows_though_their_ids_count_from_zero_too():
    predictor, other = zoo.train("trees", coins(), label="y").predictor, coins(seed=1)
    assert not predictor.predict(other)["split"].any()
    unlabelled = predictor.predict((other[0].drop(columns="y"), other[1]))  # as a scored label is shown to no node
    assert predictor.evaluate(other)["test"] == (unlabelled["prediction"] == other[0]["y"]).mean()
    grown = pd.concat([coins()[0], other[0].eval("id = id + 200")], ignore_index=True), coins()[1]
    parts = predictor.predict(grown)["split"]
    assert (parts[:200].all(), parts[200:].any()) == (True, False)
    unlabelled = predictor.predict((grown[0].drop(columns="y"), grown[1]))
    is_right = unlabelled["prediction"] == grown[0]["y"]
    assert predictor.evaluate(grown)["test"] == is_right[parts.isin(["test", ""])].mean()


def test_a_split_column_cannot_make_training_rows_test_rows():
    nodes, edges = coins()
    result = zoo.train("trees", (nodes, edges), label="y")
    report = result.predictor.evaluate((nodes.assign(split="test"), edges))
    assert (report["test"], report["warnings"][0][:36]) == (result["test_mean"], "160 rows of the test part are not sc")


def test_graphs_of_a_list_are_known_by_their_content():
    graphs = [(labelled_graph(8, 2, seed), seed % 2) for seed in range(30)]
    predictor = zoo.train("trees", graphs[:20]).predictor
    parts = list(predictor.predict(graphs[:20])["split"])
    assert list(predictor.predict(graphs[::-1])["split"]) == [*[""] * 10, *parts[::-1]]


def test_a_cross_validated_model_marks_all_that_it_was_fitted_on():
    table = zoo.compare(coins(), label="y", models=["trees", "label-propagation", "ensemble"], trials=1, out="c")
    parts = pd.read_csv("c/split.csv")["split"]
    assert parts.value_counts().to_dict() == {"train": 160, "test": 40}
    for row in table["rows"]:
        zoo.load(Path("c", row["model"])).save("row.safetensors")
        assert list(zoo.predict("row.safetensors", coins())["split"]) == list(parts)
        assert zoo.load("row.safetensors").evaluate(coins())["val"] == pytest.approx(row["val_mean"])


def test_fine_tuning_is_not_tested_on_what_its_start_has_seen():
    data, settings = coins(), {"model.hidden": 8, "train.epochs": 2}
    zoo.train("mlp", data, label="y", settings=settings, out="first")
    seen = pd.read_csv("first/split.csv")["split"]
    zoo.train("mlp", data, label="y", settings=settings | {"data.seed": 1}, init_from="first", out="second")
    assert list(pd.read_csv("second/split.csv")["split"]) == list(seen)

    given = np.resize(["train", "val", "test"], 200)
    zoo.train("mlp", (data[0].assign(split=given), data[1]), label="y", epochs=2, init_from="first", out="third")
    assert ((pd.read_csv("third/split.csv")["split"] == "test") == ((given == "test") & (seen == "test"))).all()
    assert (zoo.predict("third", data)["split"][seen != "test"] != "test").all()
    with pytest.raises(zoo.ZooError, match="would bias its score"):
        zoo.compare(data, label="y", models=["mlp"], trials=1, settings={"train.init_from": "first"})


def test_fine_tuning_on_another_split_of_a_benchmark_says_so():
    settings = {"data.cluster_nodes": 40, "train.epochs": 1, "model.hidden": 4}
    zoo.train("gcn", "dsbm", settings=settings, splits=[0], out="first")
    results = [zoo.train("gcn", "dsbm", settings=settings, splits=[1], init_from=start) for start in (None, "first")]
    assert len(results[1]["departures"]) == len(results[0]["departures"]) + 1


def test_a_given_validation_part_chooses_and_a_missing_one_is_drawn():
    nodes, edges = coins()
    for parts, folds in (["train", "val", "test"], None), (["train", "test"], 5):
        data = nodes.assign(split=np.resize(parts, 200)), edges
        assert zoo.compare(data, label="y", models=["label-propagation"], trials=1)["folds"] == folds
        found = zoo.train("constant", data, label="y").predictor.predict(data)["split"]
        assert (set(found), list(found == "test")) == ({"train", "val", "test"}, list(data[0]["split"] == "test"))


def parts_in(data, **options):
    problem = read_problem(data, CustomOptions.parse(options))
    names = problem.dataset.items if problem.item_names is None else problem.item_names.astype(int)
    return [[sorted(names[part]) for part in split] for split in problem.dataset.splits]


@pytest.mark.parametrize("pattern", ["{}_mask", "is_{}", "{}"])
@pytest.mark.parametrize("values", [(False, True), (0, 1), ("", "yes")], ids=str)
def test_columns_of_masks_are_the_split(pattern, values):
    nodes, edges = coins(30, width=1)
    masks = {
        pattern.format(part): np.take(values, nodes["id"] % 3 == n) for n, part in enumerate(["train", "val", "test"])
    }
    assert parts_in((nodes.assign(**masks), edges), label="y") == [[list(range(n, 30, 3)) for n in range(3)]]
    assert read_problem((nodes.assign(**masks), edges), CustomOptions(label=("y",))).nodes.columns == ("x0",)


def test_a_lone_test_mask_is_kept_and_one_column_serves_several_splits():
    graph = labelled_graph()
    train, val = graph.ndata.pop("train_mask"), graph.ndata.pop("val_mask")
    ((trained, validated, tested),) = parts_in(graph)
    assert (sorted(trained + validated), len(validated), tested) == (list(range(36)), 9, list(range(36, 48)))
    graph.ndata.update({"train_mask": torch.stack([train, val], 1), "val_mask": torch.stack([val, train], 1)})
    assert [(len(split[0]), split[2]) for split in parts_in(graph)] == [(24, tested), (12, tested)]


@pytest.mark.parametrize("form", ["get_idx_split", "masks"])
def test_a_plugins_official_split_is_kept(form):
    parts = {"train": range(20), "valid": range(20, 25), "test": range(25, 30)}

    class Collection(list):
        pass

    if form == "get_idx_split":
        Collection.get_idx_split = lambda self: {name: torch.tensor(ids) for name, ids in parts.items()}
    pairs = Collection()
    for index in range(30):
        graph = dgl.graph(([0, 1], [1, 2]))
        graph.ndata["feat"] = torch.randn(3, 2)
        for name, ids in parts.items() if form == "masks" else ():
            graph.ndata[f"{name}_mask"] = torch.full((3,), index in ids)
        pairs.append((graph, index % 2))
    zoo.register_dataset("official")(lambda options: pairs)
    assert [part.tolist() for part in zoo.load_dataset("official").splits[0]] == list(map(list, parts.values()))
    assert zoo.compare("official", models=["trees"], trials=1)["folds"] is None


def test_masks_inside_each_of_several_graphs_are_refused():
    with pytest.raises(zoo.ZooError, match="its masks divide its nodes"):
        zoo.train("gcn", [labelled_graph(8, 2, seed) for seed in range(10)])


@pytest.mark.parametrize(
    "columns",
    [
        {"code": [7, 3] * 30},
        {"grade": ["A", "x", "B", "y"] * 15},
        {"log": SIGNAL, "role": np.exp(SIGNAL)},
        {"is_a": [1, 1, 0, 0, 0] * 12, "role": list("aabcd") * 12, "split": ["train"] * 50 + ["val"] * 10},
        {"Unnamed: 0": range(60)},
        {"user_id": RNG.permutation(10**4)[:60]},
        {"userId": RNG.permutation(60)},
        {"position": range(1, 61)},
        {"position": [None, *range(59)], "role": [None, *["senior", "junior", "junior"] * 19, "senior", "senior"]},
        {"position": 10 * RNG.permutation(60)},
        {"position": RNG.permutation(80)[:60]},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_a_copy_of_the_label_or_a_row_number_is_left_out_unless_it_is_named(columns):
    nodes, edges = tables()
    save(nodes.assign(**columns), edges)
    name = next(iter(columns))
    data, kept = load(), load(numeric=name)
    assert (data.signature.in_dim, kept.signature.in_dim, kept.warnings) == (2, 3, [])
    assert f"numeric={name.lower()}" in data.warnings[0]


def test_a_copy_among_a_graphs_features_is_left_out_unless_it_is_named():
    graph = labelled_graph()
    graph.ndata["feat"][:, 2] = graph.ndata["label"]
    result = zoo.train("gcn", graph, epochs=1)
    assert "in column 2 copies" in result["warnings"][0]
    before = result.predictor.predict(graph)["p_1"]
    assert zoo.train("gcn", graph, epochs=1, settings={"data.numeric": ["2"]}).predictor.card.signature.in_dim == 3
    graph.ndata["feat"][:, 2] = 5
    assert before.equals(result.predictor.predict(graph)["p_1"])


def test_a_number_for_each_node_of_a_graph_object_or_for_each_graph_is_left_out():
    graph = labelled_graph()
    graph.ndata["feat"][:, 1], graph.ndata["feat"][:, 2] = torch.arange(48), graph.ndata["label"]
    assert read_problem(graph, CustomOptions()).left_out == (1, 2)
    pieces = np.arange(60) // 3
    nodes = pd.DataFrame({"id": range(60), "graph": pieces, "batch": pieces + 7, "x": SIGNAL, "y": pieces // 10})
    edges = pd.DataFrame({"source": range(0, 60, 3), "target": range(1, 60, 3)})
    assert read_problem((nodes, edges), CustomOptions(label=("y",))).nodes.columns == ("x",)


def test_the_official_split_of_one_graph_is_kept_as_dgls_datasets_give_it():
    class Nodes(list):
        train_idx, val_idx, test_idx = torch.arange(48).flip(0).split([30, 10, 8])

    graph = labelled_graph()
    (parts,) = parts_in(Nodes([(graph, graph.ndata.pop("label")[:, None])]))
    assert parts == [list(range(18, 48)), list(range(8, 18)), list(range(8))]


def test_separate_graphs_in_one_table_need_their_role_and_predictions_keep_the_rows_order():
    ids = RNG.permutation(80)
    nodes = pd.DataFrame({"id": ids, "mesh": ids // 8, "x": RNG.normal(size=80), "y": RNG.normal(size=80)})
    data = nodes, pd.DataFrame({"source": ids, "target": ids // 8 * 8 + (ids + 1) % 8})
    with pytest.raises(zoo.ZooError, match="--column graph=mesh"):
        zoo.train("trees", data, label="y")
    assert zoo.train("constant", data, label="y", settings={"data.categorical": "mesh"})["test_mean"] > 0
    found = zoo.train("trees", data, label="y", settings={"data.graph": "mesh"}).predictor.predict(data)
    assert (list(found["id"]), found.groupby("graph")["split"].nunique().max()) == (list(ids), 1)


def test_molecules_split_by_scaffold_with_their_salts():
    forms = ["NC{}", "NCC{}", "Cl.NC{}", "[NH3+]C{}.[Br-]", "NC{}.Cc1ccc(cc1)S(=O)(=O)O", "[Na]OC(=O){}"]
    table = pd.DataFrame(
        [(form.format(core), core) for core in SCAFFOLDS for form in forms], columns=["smiles", "core"]
    )
    table["y"] = RNG.normal(size=len(table))
    for split_by, key in ("auto", table["core"]), ("random", table["core"] + np.resize(list("abaaac"), len(table))):
        result = zoo.train("constant", table, label="y", settings={"data.split_by": split_by})
        parts = pd.read_csv(Path(result["folder"], "split.csv"))["split"]
        assert (parts.nunique(), parts.groupby(key).nunique().max()) == (3, 1)
    assert parts.groupby(table["core"]).nunique().max() > 1


def test_a_test_molecule_that_is_trained_on_is_not_scored():
    parts = ["train"] * 10 + ["val"] * 2 + ["test"] * 4
    table = pd.DataFrame({"smiles": SCAFFOLDS, "y": RNG.normal(size=16), "split": parts})
    salts = table[:6].assign(smiles=table["smiles"] + ".Cl", split="test")
    clean, mixed = (zoo.train("trees", data, label="y") for data in (table, pd.concat([table, salts])))
    assert mixed["test_mean"] == clean["test_mean"]
    assert "6 of the 10 test molecules are not scored" in mixed["warnings"][0]
    report = clean.predictor.evaluate(pd.concat([table, salts]).drop(columns="split"))
    assert report["test"] == pytest.approx(clean["test_mean"])


def test_on_noise_the_validation_score_is_that_of_chance_though_the_best_epochs_is_not():
    nodes, edges = coins(120)
    scores, best = [], []
    for seed in range(12):
        labels = np.random.default_rng(seed).permutation(nodes["y"])
        result = zoo.train("mlp", (nodes.assign(y=labels), edges), label="y", epochs=25, settings={"train.lr": 0.1})
        predicted = result.predictor.predict((nodes, edges))
        scores.append(result["runs"][0]["val"])
        best.append((predicted["prediction"] == labels)[predicted["split"] == "val"].mean())
    standard_error = 0.5 / np.sqrt(12 * 24)
    assert abs(np.mean(scores) - 0.5) < 2 * standard_error < np.mean(best) - 0.5


def test_the_luckiest_of_many_models_beats_a_constant_on_noise_at_most_once_in_twenty():
    rng, constant = np.random.default_rng(0), Estimate(0.0, np.zeros(20))
    luckiest = [max(rng.normal(size=(12, 20)), key=np.mean) for _ in range(300)]
    wins = [np.mean([Estimate(s.mean(), s).differs_from(constant, tries) for s in luckiest]) for tries in (1, 12)]
    assert wins[1] < 0.05 < wins[0]


def test_new_labels_are_spread_and_held_out_ones_are_not():
    community = np.arange(240) // 20
    sources = np.repeat(np.arange(240), 4)
    edges = pd.DataFrame({"source": sources, "target": 20 * community[sources] + RNG.integers(20, size=960)})
    nodes = pd.DataFrame({"id": range(240), "y": np.take(["a", "b"], community % 2)})
    old = nodes[:120], edges[edges["source"] < 120]
    predictor = zoo.train("label-propagation", old, label="y").predictor
    asked = (nodes["id"] >= 120) & (nodes["id"] % 2 == 1)
    found = predictor.predict((nodes.assign(y=nodes["y"].mask(asked)), edges))
    assert (found["prediction"] == nodes["y"])[asked].all()
    misled = flipped(nodes[:120], found["split"][:120] != "train"), old[1]
    pd.testing.assert_frame_equal(predictor.predict(misled), predictor.predict((nodes[:120][["id"]], old[1])))


def test_an_estimator_takes_a_random_state_and_one_column_of_samples():
    smiles, labels = ["C" * size + end for size in range(1, 16) for end in "NO"], [0, 1] * 15
    estimator = zoo.GraphClassifier("constant", random_state=np.random.RandomState(0))
    assert len(estimator.fit([[text] for text in smiles], labels).predict(np.array(smiles)[:, None])) == 30
    with pytest.raises(zoo.ZooError, match="one column"):
        estimator.fit(np.column_stack([smiles, smiles]), labels)
