import json

import pytest
import torch

import zoo
from tests.own_files import FILES, run, save, save_molecules, tables


def changed(before, after):
    """The parts, of encoder, body and head, in which two checkpoints differ."""
    old, new = (zoo.load_pretrained(name).state_dict() for name in (before, after))
    return {key.split(".")[0] for key in new if key not in old or not torch.equal(old[key], new[key])}


@pytest.fixture
def three_classes(command):
    nodes, edges = tables()
    save(nodes.drop(columns="city").assign(role=nodes["city"]), edges)
    run(command, "--set=model.norm=batch", "--set=model.k=5", model="s2gcn", out="first")
    return nodes, edges


@pytest.mark.parametrize("start", ["first", "first/split0-seed0/model.safetensors"])
def test_three_classes_to_two_keeps_the_body(command, three_classes, start):
    nodes, edges = three_classes
    save(nodes.drop(columns="city"), edges)
    result = run(command, f"--init-from={start}", "--freeze-body", model="s2gcn")
    assert "kept encoder, body; replaced head; the body is frozen" in command.notes
    assert changed("first", "run") == {"encoder", "head"}
    assert result["settings"]["model"]["k"] == 5
    run(command, f"--init-from={start}", model="s2gcn", out="free")
    assert changed("first", "free") == {"encoder", "body", "head"}


def test_equal_shapes_with_another_meaning_are_replaced(command, three_classes):
    nodes, edges = three_classes
    save(nodes.drop(columns="city").rename(columns={"age": "income"}).assign(role=nodes["city"] + "!"), edges)
    run(command, "--init-from=first", model="s2gcn")
    assert "kept body; replaced encoder, head" in command.notes


def test_a_fine_tune_starts_where_the_checkpoint_ended(command):
    tiny = ["--model=flode-heat", "--set=data.cluster_nodes=20", "--splits=0", "--json"]
    first = json.loads(command("run", *tiny, "--epochs=20", "--set=model.hidden=6", "--out=first"))
    second = json.loads(command("run", *tiny, "--epochs=1", "--set=train.lr=1e-12", "--init-from=first"))
    assert second["runs"][0]["scores"]["test"] == pytest.approx(first["runs"][0]["scores"]["test"])
    assert "replaced nothing" in command.notes


def test_another_model_takes_the_layers_that_it_shares(command, three_classes):
    run(command, "--init-from=first", "--set=model.norm=batch")
    assert "kept encoder, body, head; replaced nothing; no place for body.blocks.0.spectral" in command.notes
    message = command("run", "--model=flode-heat", *FILES, "--label=role", "--init-from=first", code=2)
    assert "No weight of first fits" in message


def test_a_folder_that_began_from_other_weights_is_refused(command, three_classes):
    arguments = [
        "run",
        "--model=s2gcn",
        *FILES,
        "--label=role",
        "--init-from=start.safetensors",
        "--epochs=1",
        "--out=run",
    ]
    run(command, "--seeds=1", model="s2gcn", out="other")
    for code, folder in (0, "first/split0-seed0"), (2, "other/split0-seed1"):
        with open(f"{folder}/model.safetensors", "rb") as source, open("start.safetensors", "wb") as target:
            target.write(source.read())
        message = command(*arguments, code=code)
    assert "holds another experiment" in message


def test_the_peptides_checkpoint_learns_two_classes_of_molecules(command):
    save_molecules()
    arguments = ["--smiles=molecules.csv", "--label=kind", "--init-from=s2gcn.peptides-func", "--epochs=3"]
    command("run", "--model=s2gcn", *arguments, "--freeze-body", "--out=run")
    assert "kept encoder, body; replaced head" in command.notes
    assert changed("s2gcn.peptides-func", "run") == {"encoder", "head"}
    assert list(zoo.predict("run", ["CCO"]))[:4] == ["id", "prediction", "p_alcohol", "p_amine"]


def test_the_long_recall_recipe_starts_from_a_checkpoint(command):
    arguments = ["run", "--model=s2dirgcn", "--recipe=paper-30k", "--epochs=1", "--set=data.vocabulary=10"]
    arguments += [f"--set=data.{part}_graphs=1" for part in ("train", "val", "test")]
    assert "runs/recall" in command(*arguments, code=2)
    command(*arguments, "--init-from=s2dirgcn.associative-recall")
    assert "kept encoder, body, head; replaced nothing" in command.notes
