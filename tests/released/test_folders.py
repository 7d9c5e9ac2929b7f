"""Finished and stopped folders of formats 2 and 3 and their saved models, against what their release gave."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import zoo

ARCHIVES = {key: Path(__file__).with_name(f"format{key}-folders.zip") for key in (2, 3, "3-more")}
INDEX = {number: json.loads(zipfile.Path(path, "index.json").read_text()) for number, path in ARCHIVES.items()}
CASES = [(number, name) for number, cases in INDEX.items() for name in cases]
# Today's reading of all others differs: format 2 took edges as they were listed, and links have other negatives.
READ_ALIKE = [(number, name) for number, name in CASES if (name == "generated" if number == 2 else name != "links")]
STOPPED = [(number, name) for number, name in READ_ALIKE if zipfile.Path(ARCHIVES[number], f"stopped/{name}/").exists()]


def unpacked(number):
    shutil.unpack_archive(ARCHIVES[number])
    return INDEX[number]


def scores_of(result):
    rows = sorted(result.get("rows", ()), key=lambda row: row["model"])
    if rows:
        return [row[key] for row in rows for key in ("val_mean", "test_mean")]
    return [run[part] for run in result["runs"] for part in ("val", "test")]


def words_of(case):
    """The command with the changelog's upgrade steps: the plain spectrum, and the role of its column of dates."""
    words = case["command"].split() + ["--set=model.rescale=none"] * ("--model s2gcn" in case["command"])
    has_question = "nodes.csv" in words and "joined" not in case["command"]
    return [*words, "--column=numeric=joined"] if has_question else words


def go_on(command, state, name, case):
    return json.loads(command(*words_of(case), f"--out={state}/{name}", "--json"))


@pytest.mark.parametrize(("number", "name"), CASES)
def test_every_stored_model_predicts_and_scores_as_it_did(number, name):
    case = unpacked(number)[name]
    asked = {"pairs": "edges.csv"} if name == "links" else {"coverage": 0.8 if "rows" in case["result"] else None}
    for inner, stored in case["models"].items():
        predictor = zoo.load(Path("finished", name, inner), "cpu")
        predictor.store(Path("again.safetensors"))
        wanted = pd.DataFrame(stored["predictions"])
        for model in predictor, zoo.load("again.safetensors", "cpu"):
            found = model.predict(**asked)
            pd.testing.assert_frame_equal(found[wanted.columns], wanted, check_dtype=False, atol=1e-5, rtol=1e-6)
        scores = predictor.evaluate()
        assert [scores["val"], scores["test"]] == pytest.approx([stored["scores"][part] for part in ("val", "test")])


@pytest.mark.parametrize(("number", "name"), READ_ALIKE)
def test_a_finished_folder_is_recognised(command, number, name):
    case = unpacked(number)[name]
    result = go_on(command, "finished", name, case)
    assert scores_of(result) == pytest.approx(scores_of(case["result"]))
    assert "trial 1" not in command.notes


@pytest.mark.parametrize(("number", "name"), [(2, "generated"), (3, "generated"), ("3-more", "tables")])
def test_a_default_folder_is_found_again(command, number, name):
    case = unpacked(number)[name]
    Path("runs").mkdir(exist_ok=True)
    Path("finished", name).rename(Path("runs", case["folder"]))
    command(*words_of(case))
    assert "finished earlier" in command.notes and len(list(Path("runs").iterdir())) == 1


@pytest.mark.parametrize("name", ["tables", "bagged"])
def test_a_saved_model_predicts_as_it_did(name):
    case = unpacked("3-more")[name]
    predictor, files = zoo.load(f"{name}.safetensors"), zoo.load(Path("finished", name)).card.files
    wanted = pd.DataFrame(case["models"][case["result"].get("chosen", "")]["predictions"])
    found = predictor.predict(zoo.Files.of(files), coverage=0.8 if "set" in wanted else None)
    pd.testing.assert_frame_equal(found[wanted.columns], wanted, check_dtype=False, atol=1e-5)


@pytest.mark.parametrize("name", ["run", "comparison"])
def test_an_earlier_checkpoint_is_not_scored_on_its_training_rows_after_an_edit(name):
    case = unpacked(2)[name]
    nodes, folder = pd.read_csv("nodes.csv"), Path("finished", name)
    trained = pd.read_csv(folder / "split.csv")["split"] == "train"
    nodes.loc[trained.idxmax(), "team"] = min(set(nodes["team"]) - {nodes["team"][trained.idxmax()]})
    nodes.to_csv("nodes.csv", index=False)
    assert zoo.load(folder).evaluate()["test"] == pytest.approx(case["result"]["test_mean"])
    (folder / "split.csv").unlink()
    with pytest.raises(zoo.ZooError, match="did not record its training rows"):
        zoo.load(folder).evaluate()


@pytest.mark.parametrize(("number", "name"), STOPPED)
def test_a_stopped_folder_ends_as_it_would_have(command, number, name):
    case = unpacked(number)[name]
    assert scores_of(go_on(command, "stopped", name, case)) == pytest.approx(scores_of(case["result"]), abs=1e-5)
    assert "esuming" in command.notes


@pytest.mark.parametrize(("number", "name"), [(2, "run"), (2, "molecules"), (3, "links")])
def test_a_folder_whose_data_was_read_otherwise_is_kept_and_can_start_another_run(command, number, name):
    words, folder = words_of(unpacked(number)[name]), Path("finished", name)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert f"with --init-from {folder}" in command(*words, f"--out={folder}", code=2)
    assert all(path.read_bytes() == content for path, content in before.items())
    result = json.loads(command(*words, f"--init-from={folder}", "--json"))
    assert result["settings"]["train"]["init_from"] == str(folder)


def test_the_trials_of_an_earlier_comparison_keep_their_spectrum(command):
    case = unpacked(3)["comparison"]
    path = Path("finished/comparison/comparison.json")
    record = json.loads(path.read_text())
    record["trials"]["s2gcn"] = [{"settings": {}}]  # as a release left a trial that it had only proposed
    path.write_text(json.dumps(record))
    words = ["s2gcn" if ",gcn," in word else word for word in words_of(case)]
    command(*words, "--out=finished/comparison")
    command(*words, "--out=new")
    fits = (next(Path(folder).glob("s2gcn/trial1/*-model.safetensors")) for folder in ("finished/comparison", "new"))
    assert [zoo.load(fit).settings.model.regularisation for fit in fits] == [0, 0.1]
