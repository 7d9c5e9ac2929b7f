import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import zoo
from tests.own_files import CHAINS, FILES, QUICK, read, run, save, save_molecules, tables
from tests.runs import SMALL, data_for


@pytest.mark.parametrize("mode", ["full", "neighbor"])
def test_predictions_and_embeddings_stand_under_the_users_names(command, mode):
    nodes, edges = tables()
    save(nodes, edges)
    result = run(command, f"--mode={mode}", model="s2gcn")
    assert json.loads(command("eval", "run", "--json"))["test"] == result["test_mean"]
    command("predict", "run", "--out=out.csv", "--embeddings")
    table = read("out.csv")
    assert list(table)[:5] == ["id", "prediction", "p_junior", "p_senior", "embedding_0"]
    tested = table.merge(nodes).merge(read("run/split.csv")).query("split == 'test'")
    assert (tested["prediction"] == tested["role"]).mean() == result["test_mean"]
    embeddings = torch.tensor(table.filter(like="embedding").to_numpy(), dtype=torch.float32)
    shares = zoo.load_pretrained("run").head.layers(embeddings).softmax(1).detach()
    np.testing.assert_allclose(shares, table.filter(like="p_"), atol=1e-5)


def test_a_new_graph_is_read_as_the_training_graph_was(command):
    nodes, edges = tables()
    save(nodes, edges)
    run(command)
    before = zoo.predict("run").set_index("id")
    nodes.loc[60] = "newcomer", 1e4, "Atlantis", ""
    save(nodes[::-1][["city", "age", "id"]], edges)
    command("predict", "run", *FILES, "--out=out.csv")
    assert 'becomes "other" in city (1)' in command.notes
    np.testing.assert_allclose(
        read("out.csv").set_index("id").loc[before.index, "p_junior"], before["p_junior"], atol=1e-5
    )
    save(nodes.drop(columns="age"), edges)
    assert "needs a column named age" in command("predict", "run", *FILES, "--out=out.csv", code=2)


def test_an_input_is_never_overwritten(command):
    save(*tables())
    run(command)
    before = Path("nodes.csv").read_bytes()
    assert "would overwrite" in command("predict", "run", "--out=./nodes.csv", code=2)
    assert Path("nodes.csv").read_bytes() == before


def test_users_text_stays_text(command):
    nodes, edges = tables()
    names = {"user 0": "=1+1", "user 1": "@SUM(A1)", "user 2": "$\\frac<b>", "junior": "<b>\x1b[2J", "senior": "=A1"}
    save(nodes.replace(names), edges.replace(names))
    run(command)
    assert "\x1b" not in command.notes and "<b>" in command.notes
    command("predict", "run", "--out=out.csv")
    for path in "out.csv", "run/split.csv":
        cells = [cell for row in csv.reader(Path(path).read_text().splitlines()) for cell in row]
        assert "'=1+1" in cells and not any(cell.startswith(("=", "@")) for cell in cells)
    assert zoo.predict("run")["id"][0] == "=1+1"
    command("plot", "influence", "run", "--node", names["user 2"], "--out=picture.svg")
    assert "<b>" not in Path("picture.svg").read_text()


def test_molecules_from_a_file_or_a_list(command):
    save_molecules()
    command("run", "--model=gatedgcn", "--smiles=molecules.csv", "--label=kind", *QUICK, "--epochs=60", "--out=run")
    table = zoo.predict("run", [smiles for smiles, _ in CHAINS[::-1]], embeddings=True)
    pd.testing.assert_frame_equal(table[::-1].reset_index(drop=True), zoo.predict("run", embeddings=True), atol=1e-5)
    assert table["id"].tolist() == [smiles for smiles, _ in CHAINS[::-1]]


@pytest.mark.parametrize("smiles", ["C1CC", "", "CC O"])
def test_a_bad_smiles_is_named(command, smiles):
    save_molecules([*CHAINS, (smiles, "amine")])
    message = command("run", "--model=gcn", "--smiles=molecules.csv", "--label=kind", code=2)
    assert "molecules.csv, line 32, column smiles" in message


@pytest.mark.parametrize("mode", ["full", "batch"])
def test_dgl_graphs(mode):
    data = data_for(mode)
    zoo.train("gcn", data, settings=SMALL | {"model.label_input": False}, out="run")
    graphs = [data] if mode == "full" else [graph for graph, _ in data]
    model = zoo.load_pretrained("run")
    expected = torch.cat([model(graph, graph.ndata["feat"]) for graph in graphs]).softmax(1)[:, 1].detach()
    for graph in graphs:
        del graph.ndata["label"]
    np.testing.assert_allclose(zoo.predict("run", graphs)["p_1"], expected, atol=1e-5)
    with pytest.raises(zoo.ZooError, match="Pass the data"):
        zoo.predict("run")
