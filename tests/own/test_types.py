"""Data is read as its type says, and what could mean two things is refused."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem
from scipy import io, sparse

import zoo
from tests.own_files import CHAINS, load, read_own, save, tables
from tests.runs import labelled_graph
from zoo.datasets.custom.options import CustomOptions

RNG = np.random.default_rng(0)
ROLE = CustomOptions(label=("role",))
VECTORS = RNG.normal(size=(60, 3)).round(3)
ADJACENCY = (RNG.random((60, 60)) < 0.1) * RNG.integers(1, 4, (60, 60)).astype(float)
LABELS = np.arange(60) % 2


def assert_same(one, other):
    assert torch.equal(one.x, other.x)
    assert torch.equal(one.y, other.y)
    assert (one.graphs.matrix() != other.graphs.matrix()).nnz == 0


def test_an_index_holds_the_ids_or_the_ends_of_the_edges():
    nodes, edges = tables()
    edges = edges[["source", "target"]]
    indexed = nodes.set_index("id").rename_axis("user"), edges.set_index(["source", "target"])
    assert_same(read_own(indexed, ROLE), read_own((nodes, edges), ROLE))


@pytest.mark.parametrize(
    "column",
    [list(VECTORS), list(map(tuple, VECTORS)), [sparse.csr_array(row[None]) for row in VECTORS]],
    ids=["arrays", "tuples", "sparse rows"],
)
def test_a_column_of_vectors_gives_several_features(column):
    nodes, edges = tables()
    nodes = nodes[["id", "role"]].assign(embedding=pd.Series(column, dtype=object))
    np.testing.assert_allclose(read_own((nodes, edges), ROLE).x, VECTORS, rtol=1e-6)
    assert read_own((nodes.assign(z=1.5), edges), CustomOptions(label=("role",), ignore=("embedding",))).x.shape[1] == 1


def test_sparse_and_nullable_columns_are_numbers():
    nodes, edges = tables()
    values = np.where(np.arange(60) % 7, 0, 2.0)
    forms = [pd.arrays.SparseArray(values, fill_value=0), pd.array(values, "Int64")]
    for form in forms:
        assert_same(read_own((nodes.assign(age=form), edges), ROLE), read_own((nodes.assign(age=values), edges), ROLE))


def with_stored_zeros(matrix):
    stored = sparse.csr_array(matrix + 1)
    stored.data -= 1
    return stored


NAMES = [f"n{number}" for number in RNG.permutation(60)]
FORMS = {
    "stored zeros": lambda: (with_stored_zeros(ADJACENCY), None, LABELS),
    "coo tensor": lambda: (torch.tensor(ADJACENCY).to_sparse(), None, LABELS),
    "csr tensor": lambda: (torch.tensor(ADJACENCY).to_sparse_csr(), None, LABELS),
    "sorted columns": lambda: (pd.DataFrame(ADJACENCY, NAMES, NAMES).sort_index(axis=1), None, LABELS),
    "sorted labels": lambda: (pd.DataFrame(ADJACENCY, NAMES, NAMES), None, pd.Series(LABELS, NAMES).sort_index()),
}


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor")
@pytest.mark.parametrize("form", FORMS)
def test_an_adjacency_is_the_same_in_any_form(form):
    assert_same(read_own(FORMS[form](), CustomOptions()), read_own((ADJACENCY, None, LABELS), CustomOptions()))


def test_an_adjacency_whose_axes_differ_is_refused():
    with pytest.raises(zoo.ZooError, match="names in the adjacency's columns"):
        read_own((pd.DataFrame(ADJACENCY, NAMES, [f"{name}x" for name in NAMES]), None, LABELS), CustomOptions())


@pytest.mark.parametrize("first", [0, 1])
def test_a_matrix_market_file_keeps_its_weights(first):
    io.mmwrite("edges.mtx", sparse.coo_array(ADJACENCY))
    nodes = pd.DataFrame({"id": np.arange(60) + first, "role": LABELS})
    nodes.to_csv("nodes.csv", index=False)
    assert_same(
        read_own(zoo.Files("nodes.csv", "edges.mtx"), ROLE), read_own((ADJACENCY, None, LABELS), CustomOptions())
    )
    Path("edges.mtx").rename("edges.txt")
    with pytest.raises(zoo.ZooError, match="is a Matrix Market file"):
        read_own(zoo.Files("nodes.csv", "edges.txt"), ROLE)


@pytest.mark.parametrize("classes", [(1, 2), (0, 100), (-1, 1)], ids=str)
def test_a_graphs_classes_are_the_numbers_that_it_has(classes):
    graph = labelled_graph()
    graph.ndata["label"] = torch.tensor(classes)[graph.ndata["label"]]
    found = zoo.train("trees", graph, settings={"data.metric": "roc-auc"}).predictor.predict(graph)
    assert list(found.filter(like="p_")) == [f"p_{number}" for number in classes]
    assert (found["prediction"] == graph.ndata["label"].numpy()).mean() > 0.8


def test_an_sdf_file_is_read_with_its_properties_and_its_titles():
    with Chem.SDWriter("library.sdf") as writer:
        for number, (smiles, kind) in enumerate(CHAINS):
            molecule = Chem.MolFromSmiles(smiles)
            molecule.SetProp("_Name", f"compound {number}")
            molecule.SetProp("Kind", kind)
            writer.write(molecule)
    table = pd.DataFrame(CHAINS, columns=["smiles", "kind"]).assign(id=[f"compound {n}" for n in range(30)])
    Path("library.sdf.gz").write_bytes(gzip.compress(Path("library.sdf").read_bytes()))
    from_file, from_table = (
        zoo.train("gcn", data, label="kind", epochs=1) for data in (zoo.Files(smiles="library.sdf.gz"), table)
    )
    pd.testing.assert_frame_equal(from_file.predictor.predict(), from_table.predictor.predict(table))
    Path("library.sdf").write_text(Path("library.sdf").read_text().replace(" O   ", " Xx  ", 1))
    with pytest.raises(zoo.ZooError, match="record 1, column smiles"):
        from_file.predictor.predict(zoo.Files(smiles="library.sdf"))


AMOUNTS = RNG.normal(50, 10, 60).round(1)


@pytest.mark.parametrize(
    ("columns", "message", "remedy"),
    [
        ({"role": AMOUNTS, "unit": ["nM", "uM"] * 30}, "role has several units: nM, uM", {"ignore": "unit"}),
        ({"age_unit": ["years", "months"] * 30}, "age has several units", {"ignore": "age_unit"}),
        ({"role": AMOUNTS, "relation": ["=", ">"] * 30}, "makes some values of role bounds", {"ignore": "relation"}),
        ({"role": [">10000", "<0.5", "3", "4"] * 15}, "'>10000' is a bound", {"numeric": "role"}),
        ({"age": [f"{amount} kg" for amount in AMOUNTS]}, "column age: amounts such as", {"ignore": "age"}),
        ({"age": [",".join(map(str, row)) for row in VECTORS]}, "column age: its cells hold", {"ignore": "age"}),
        ({"age": list(map(str, VECTORS))}, "column age: its cells hold several numbers", {"ignore": "age"}),
        ({"role": ["a", "b", "?"] * 20}, "may stand for no label", {"categorical": "role"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_could_mean_two_things_is_refused_with_a_remedy(columns, message, remedy):
    nodes, edges = tables()
    save(nodes.assign(**columns), edges)
    ((role, name),) = remedy.items()
    with pytest.raises(zoo.ZooError, match=f"{message}.*--column {role}={name}"):
        load()
    assert len(load(**remedy).y) == 60


@pytest.mark.parametrize(
    "columns",
    [
        {"role": AMOUNTS, "unit": ["sales", "support"] * 30},
        {"role": AMOUNTS, "unit": "nM", "relation": "="},
        {"city": [f"{number % 12}-{number % 12 + 5}" for number in range(60)]},
        {"city": [f"{number % 12} {number % 12 + 1}" for number in range(60)]},
    ],
)
def test_what_only_resembles_such_a_column_is_read(columns):
    nodes, edges = tables()
    save(nodes.assign(**columns), edges)
    assert load().signature.in_dim >= 2


def test_many_codes_need_their_task():
    nodes, edges = tables(210)
    save(nodes.assign(role=np.arange(210) % 42), edges)
    with pytest.raises(zoo.ZooError, match="--task classification or regression"):
        load()
    assert [load(task=task).task.out_dim for task in ("classification", "regression")] == [42, 1]


def test_molecules_that_disagree_are_named_unless_their_conditions_differ():
    table = pd.DataFrame([*CHAINS, ("OCC", "amine")], columns=["smiles", "kind"])
    assert "lines 3, 31" in read_own(table, CustomOptions(label=("kind",))).warnings[0]
    measured = read_own(table.assign(kelvin=280 + table.index), CustomOptions(label=("kind",), numeric=("kelvin",)))
    assert not any("disagree" in warning for warning in measured.warnings)


@pytest.mark.parametrize("model", ["gcn", "trees"])
def test_elements_that_training_never_had_are_marked(model, capsys):
    predictor = zoo.train(model, pd.DataFrame(CHAINS, columns=["smiles", "kind"]), label="kind", epochs=1).predictor
    found = predictor.predict(["OCCN", "C[Se]C[Pt]C", "CC*"])
    assert list(found["new_elements"]) == ["", "Se Pt", "*"]
    assert "2 molecules have an element" in capsys.readouterr().err


def test_the_trees_fit_a_target_with_gaps_as_they_fit_it_alone():
    nodes, edges = tables(300)
    rng = np.random.default_rng(0)
    nodes = nodes.assign(a=rng.normal(size=300), b=(nodes["age"] + rng.normal(size=300)).where(rng.random(300) < 0.3))
    data = nodes.assign(split=np.resize(["train", "train", "val", "test"], 300)), edges
    both = zoo.train("trees", data, label=["a", "b"])["runs"][0]["scores"]["test"]["mae/b"]
    assert both < 1.2 * zoo.train("trees", data, label="b", settings={"data.ignore": "a"})["test_mean"]
