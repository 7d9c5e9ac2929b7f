"""Checkpoints that are saved by hand, shared and fetched."""

import hashlib
import pickle
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from rdkit import rdBase
from safetensors import safe_open

import zoo
from tests.runs import SMALL, labelled_graph
from tests.servers import serving
from tests.shops import orders
from zoo.runs.predictors import chemistry
from zoo.runs.predictors.remote import fetch

MOLECULES = pd.DataFrame({"smiles": ["C" * size + end for size in range(1, 14) for end in "NO"], "y": [0, 1] * 13})


def tied_model():
    model = zoo.create_model("gcn", 3, 2, hidden=8, layers=2)
    first, second = (block.spatial.convolution for block in model.body.blocks)
    second.weight = first.weight
    return model.eval()


def is_tied(model):
    return model.body.blocks[0].spatial.convolution.weight is model.body.blocks[1].spatial.convolution.weight


def test_a_saved_module_predicts_as_it_did_with_its_weights_tied():
    model, graph = tied_model(), labelled_graph()
    zoo.save(model, "mine.safetensors", outputs=["no", "yes"])
    assert is_tied(zoo.load_pretrained("mine.safetensors"))
    expected = model(graph, graph.ndata["feat"]).softmax(1)[:, 1].detach()
    torch.testing.assert_close(torch.tensor(zoo.predict("mine.safetensors", graph)["p_yes"]).float(), expected)


def test_a_module_that_was_trained_on_keeps_its_preprocessing_and_loses_its_scores():
    model = zoo.load_pretrained("s2gcn.peptides-func")
    zoo.save(model, "same.safetensors")
    assert zoo.load("same.safetensors").card.test == model.card.test
    model.reset_head(2)
    zoo.save(model, "new.safetensors", task="regression", outputs=["a", "b"])
    assert list(zoo.predict("new.safetensors", ["CCO"])) == ["id", "a", "b"]
    assert zoo.load("new.safetensors").card.test is None


def test_what_no_checkpoint_could_rebuild_is_refused():
    model = tied_model()
    model.body.blocks[0].spatial.finish[1] = torch.nn.Tanh()
    for given, message in (model, "finish.1 is another module"), (torch.nn.Linear(1, 1), "not Linear"):
        with pytest.raises(zoo.ZooError, match=message):
            zoo.save(given, "mine.safetensors")


@pytest.mark.parametrize(
    "name",
    [
        "{}/a/model.safetensors",
        "hf://you/a",
        "hf://you/a/model.safetensors@v1",
        "hf://models/you/a@v1/model.safetensors",
    ],
)
def test_an_address_is_fetched_checked_and_then_works_offline(name, monkeypatch, command):
    zoo.save(tied_model(), path := Path("a/model.safetensors"))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    with serving(monkeypatch) as (address, asked):
        name = name.format(address)
        with pytest.raises(zoo.ZooError, match=f"has the sha256 {digest}"):
            zoo.load(f"{name}#sha256={'0' * 64}")
        assert is_tied(zoo.load_pretrained(f"{name}#sha256={digest.upper()}"))
        monkeypatch.setenv("ZOO_OFFLINE", "1")
        asked.clear()
        result = zoo.train("gcn", labelled_graph(), init_from=f"{name}#sha256={digest}", epochs=1)
        assert is_tied(zoo.load_pretrained(result["folder"]))
        assert "ZOO_OFFLINE" in command("eval", name.replace("/a", "/b"), code=2)
        assert not asked


class Alarm:
    def __reduce__(self):
        return Path("ran").touch, ()


@pytest.mark.parametrize("name", ["{}/a/model.safetensors", "hf://you/a"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "cut short"),
        (lambda path: path.write_text("<!DOCTYPE html><p>Sign in"), "not a safetensors"),
        (lambda path: path.write_bytes(pickle.dumps(Alarm())), "not a safetensors"),
        (lambda path: torch.save(Alarm(), path), "not a safetensors"),
        (Path.unlink, "Cannot (download|fetch)"),
    ],
)
def test_what_is_no_checkpoint_is_refused_and_not_kept(name, spoil, message, monkeypatch):
    zoo.save(tied_model(), path := Path("a/model.safetensors"))
    spoil(path)
    with serving(monkeypatch) as (address, _):
        with pytest.raises(zoo.ZooError, match=message):
            zoo.load(name.format(address))
        assert not Path("ran").exists()
        if "hf" not in name:  # on the Hub, a new file is a new commit
            zoo.save(tied_model(), path)
            assert zoo.load(name.format(address)).name == "gcn"


@pytest.mark.parametrize("name", ["{}/a/model.safetensors", "hf://you/a"])
def test_a_cached_file_that_was_damaged_is_fetched_again(name, monkeypatch):
    zoo.save(tied_model(), "a/model.safetensors")
    with serving(monkeypatch) as (address, _):
        cached = fetch(name.format(address))
        cached.write_bytes(cached.read_bytes()[:-4] + b"junk")
        assert is_tied(zoo.load_pretrained(name.format(address)))


def test_the_secrets_of_a_url_are_in_no_file_and_no_message(monkeypatch, command):
    zoo.save(tied_model(), "model.safetensors")
    with serving(monkeypatch) as (address, _):
        url = address.replace("//", "//me:hush@") + "/model.safetensors?token=hush"
        result = zoo.train("gcn", labelled_graph(), init_from=url, settings=SMALL, out="runs/tuned")
    result.predictor.save("runs/shared.safetensors")
    assert "hush" not in command("leaderboard", "runs") + command.notes
    assert not [path for path in Path("runs").rglob("*") if path.is_file() and b"hush" in path.read_bytes()]


@pytest.mark.parametrize(
    "how", [("run", "--model", "boosted-trees"), ("compare", "--trials", 1, "--models", "trees,boosted-trees,ensemble")]
)
def test_a_card_tells_what_the_file_holds_names_no_path_and_repeats_the_scores(how, command, tmp_path):
    folder, tables = tmp_path / "private", orders(60)
    tables["order"]["`<b>`"] = ["x", "y", "z"] * 20
    folder.mkdir()
    for name in "order", "item":
        tables[name].to_csv(folder / f"{name}.csv", index=False)
    flags = [f"--nodes={name}={folder / name}.csv" for name in ("order", "item")]
    command(
        *how,
        *flags,
        "--key",
        "order.item=item",
        "--label",
        "returned",
        "--column=numeric=placed",
        "--out",
        folder / "run",
    )
    command("card", folder / "run", "--out", "bare")
    assert "Labels" not in command.notes + Path("bare/README.md").read_text()
    command("card", folder / "run", "--out", "shared", "--with-labels")
    assert "Labels" in command.notes
    card = Path("shared/README.md").read_text()
    assert all(word in card for word in ("Labels: ", "Ids: ", "`` order.`<b>` ``", "`torch ", "Test `accuracy`"))
    assert all(b"private" not in path.read_bytes() for path in Path("shared").iterdir())
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    command(*shlex.split(card.split("```sh\n")[1].splitlines()[0])[1:], "--out", "again")
    pd.testing.assert_frame_equal(
        zoo.predict("again"), zoo.predict("shared", zoo.Files({"order": "order.csv", "item": "item.csv"}))
    )
    assert "not empty" in command("card", folder / "run", "--out", "shared", code=2)


def test_a_shipped_checkpoints_card_has_its_credit_and_holds_nothing(command):
    command("card", "s2gcn.peptides-func", "--out", "shared")
    card = Path("shared/README.md").read_text()
    assert "CC BY-NC" in card and "holds no labels" in card and "zoo run --model s2gcn --dataset peptides-func" in card


def test_a_change_of_rdkit_is_noticed(monkeypatch, capsys):
    results = {
        model: zoo.train(model, MOLECULES, label="y", settings={"train.epochs": 1}) for model in ("trees", "gcn")
    }
    assert results["trees"]["versions"]["rdkit"] == rdBase.rdkitVersion and "RDKit" not in capsys.readouterr().err
    with safe_open(Path(results["gcn"]["folder"], "split0-seed0/model.safetensors"), "pt") as file:
        assert rdBase.rdkitVersion in file.metadata()["dgl-zoo checkpoint"]
    monkeypatch.setattr(rdBase, "rdkitVersion", "2099.1")
    monkeypatch.setattr("rdkit.Chem.Descriptors.NumHAcceptors", lambda molecule: 1)
    monkeypatch.setattr(chemistry, "feature_digests", chemistry.feature_digests.__wrapped__)
    for model, message in ("trees", "fingerprints of molecules have changed"), ("gcn", "sample molecules are the same"):
        zoo.load(results[model]["folder"])
        assert message in capsys.readouterr().err
