"""Predicting a library in chunks, and the cache."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from ogb.utils.features import atom_to_feature_vector, bond_to_feature_vector
from rdkit import Chem

import zoo
from tests.own_files import CHAINS, FILES, run, save, tables
from tests.training.second_device import second_device
from zoo.automl.baselines import features
from zoo.automl.predictors import screening
from zoo.automl.predictors.models import MeanPredictor
from zoo.datasets.molecules import fingerprints, molecule_graph
from zoo.spectral import eigen

PEPTIDES = "s2gcn.peptides-func"
ODD = ["C[C@H](N)C(=O)[O-].[Na+]", "F/C=C\\Cl", "[CH3]", "c1ccccc1[Fe+6]", "*C#N", "O", "FS(F)(F)(F)(F)F", "N->[Pt]"]
LIBRARY = [*ODD, *(smiles for smiles, _ in CHAINS[:10])]


@pytest.mark.parametrize("smiles", ODD)
def test_features_are_ogbs(smiles):
    molecule, graph = Chem.MolFromSmiles(smiles), molecule_graph(("", smiles))
    assert graph["node_values"].tolist() == list(map(atom_to_feature_vector, molecule.GetAtoms()))
    assert graph["edge_values"][::2].tolist() == list(map(bond_to_feature_vector, molecule.GetBonds()))


def test_chunks_and_workers_change_nothing(command, monkeypatch):
    rows = ["bad(", "worse(", "no(", *LIBRARY, "C("]
    pd.DataFrame({"smiles": rows}).to_csv("library.csv", index=False)
    whole = zoo.predict(PEPTIDES, rows, skip_bad=True, embeddings=True, settings={"train.batch_size": 5})
    monkeypatch.setattr(screening, "CHUNK_ROWS", 3)
    monkeypatch.setattr(screening, "CHUNKS_PER_WORKER", 2)
    command("predict", PEPTIDES, "--smiles=library.csv", "--skip-bad", "--embeddings", "--out=p.csv")
    found = pd.read_csv("p.csv").fillna({"error": ""})
    pd.testing.assert_frame_equal(found, whole, check_dtype=False, atol=1e-4)
    before = Path("p.csv").read_bytes()
    assert "Line 23: 'C('" in command("predict", PEPTIDES, "--smiles=library.csv", "--out=p.csv", code=2)
    assert Path("p.csv").read_bytes() == before
    with pytest.raises(zoo.ZooError, match=r"line 8, column id.*twice"):
        zoo.predict(PEPTIDES, pd.DataFrame({"smiles": ODD, "id": [*range(7), 0]}))


def test_an_ensemble_screens_in_chunks_as_it_predicts_whole_with_features_made_once(monkeypatch):
    pd.DataFrame(CHAINS, columns=["smiles", "y"]).to_csv("m.csv", index=False)
    models, files = ["fingerprint-kernel", "trees", "boosted-trees", "gcn", "s2gine"], zoo.Files(smiles="m.csv")
    members = [zoo.train(model, files, label="y", settings={"train.epochs": 1}).predictor for model in models]
    card, place = members[0].card.updated(kind="mean", model="ensemble"), {"device": members[0].device}
    inner = MeanPredictor(card=card, members=members[2:], weights=[1, 2, 3], **place)
    ensemble = MeanPredictor(card=card, members=[*members[:2], inner], weights=[0.2, 0.3, 0.5], **place)
    whole, described = ensemble.predict(), []
    monkeypatch.setenv("ZOO_CACHE_DIR", "empty")
    monkeypatch.setattr(features, "fingerprints", lambda text: described.append(text) or fingerprints(text))
    pd.testing.assert_frame_equal(ensemble.predict(files), whole, atol=1e-5)
    assert described == [smiles for smiles, _ in CHAINS] and not list(Path("empty").glob("*/*"))
    monkeypatch.setattr(screening, "CHUNK_ROWS", len(CHAINS) // 3)
    monkeypatch.setattr(screening, "cpu_count", lambda: 2)
    pd.testing.assert_frame_equal(ensemble.predict(files), whole, atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker has the patches")
def test_for_a_gpu_workers_solve_on_the_cpu_and_share_no_memory(monkeypatch):
    model, parent = zoo.load_pretrained(PEPTIDES), os.getpid()
    expected = zoo.predict(model, LIBRARY)
    monkeypatch.setattr(screening, "CHUNK_ROWS", 6)
    monkeypatch.setattr(screening, "cpu_count", lambda: 2)
    monkeypatch.setattr(torch.UntypedStorage, "_share_fd_cpu_", lambda *_: os._exit(1))
    decompose = eigen.decompose

    def on_the_cpu(matrix, symmetric, options, device):
        assert device == "cpu" and os.getpid() != parent
        return decompose(matrix, symmetric, options, device)

    monkeypatch.setattr(eigen, "decompose", on_the_cpu)
    monkeypatch.setattr("zoo.spectral.per_graph.DENSE_NODES", 0)
    with second_device(10**10):
        pd.testing.assert_frame_equal(zoo.predict(PEPTIDES, LIBRARY, device="cuda"), expected, atol=1e-4)


def test_a_loaded_model_answers_as_its_name_does():
    model = zoo.load_pretrained(PEPTIDES)
    one_by_one = pd.concat([zoo.predict(model, [smiles]) for smiles in ODD], ignore_index=True)
    pd.testing.assert_frame_equal(one_by_one, zoo.predict(PEPTIDES, ODD), atol=1e-5)


def test_new_data_leaves_nothing_in_the_cache_which_can_be_cleared(command, monkeypatch, tmp_path):
    monkeypatch.setenv("ZOO_CACHE_DIR", str(cache := tmp_path / "cache"))
    save(*tables())
    run(command, model="s2gcn")
    (cache / "spectra" / "mine").mkdir()
    before = set(cache.rglob("*"))
    save(*tables(seed=1))
    command("predict", "run", *FILES, "--out=p.csv")
    assert np.isfinite(zoo.predict(PEPTIDES, LIBRARY)["toxic"]).all()
    assert set(cache.rglob("*")) == before
    assert ["spectra", "1"] in [line.split()[:2] for line in command("cache", "--clear").splitlines()]
    assert [path.name for path in cache.glob("*/[!.]*")] == ["mine"]
