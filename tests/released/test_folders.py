"""Runs, sweeps and comparisons of formats 2 and 3, finished and stopped, against what their release gave."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import zoo

ARCHIVES = {number: Path(__file__).with_name(f"format{number}-folders.zip") for number in (2, 3)}
INDEX = {number: json.loads(zipfile.Path(path, "index.json").read_text()) for number, path in ARCHIVES.items()}
CASES = [(number, name) for number, cases in INDEX.items() for name in cases]
SCORED_ALIKE = [(number, name) for number, name in CASES if name != "links"]
STOPPED = [
    (number, name) for number, name in SCORED_ALIKE if zipfile.Path(ARCHIVES[number], f"stopped/{name}/").exists()
]


def unpacked(number):
    shutil.unpack_archive(ARCHIVES[number])
    return INDEX[number]


def scores_of(result):
    rows = sorted(result.get("rows", ()), key=lambda row: row["model"])
    if rows:
        return [row[key] for row in rows for key in ("val_mean", "test_mean")]
    return [run[part] for run in result["runs"] for part in ("val", "test")]


def go_on(command, state, name, case, names_folder=False):
    """Give a case's command again, with its folder where the release left it."""
    Path("runs").mkdir(exist_ok=True)
    Path(state, name).rename(Path("runs", case["folder"]))
    out = [f"--out=runs/{case['folder']}"] if names_folder else []
    result = json.loads(command(*case["command"].split(), *out, "--json"))
    assert [path.name for path in Path("runs").iterdir()] == [case["folder"]]
    return result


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


@pytest.mark.parametrize(("number", "name"), SCORED_ALIKE)
def test_a_finished_folder_is_recognised(command, number, name):
    case = unpacked(number)[name]
    result = go_on(command, "finished", name, case, names_folder=True)
    assert scores_of(result) == pytest.approx(scores_of(case["result"]))
    assert "trial 1" not in command.notes


@pytest.mark.parametrize("number", ARCHIVES)
def test_a_finished_default_folder_is_taken_again_only_if_its_data_is_read_as_it_was(command, number):
    cases = unpacked(number)
    go_on(command, "finished", "generated", cases["generated"])
    Path("finished", "folds").rename(earlier := Path("runs", cases["folds"]["folder"]))
    before, words = (earlier / "result.json").read_bytes(), cases["folds"]["command"].split()
    assert "column joined: it looks like a time" in command(*words, code=2)
    result = json.loads(command(*words, "--column", "numeric=joined", "--json"))
    assert (result["settings"]["data"]["directed"], len(list(Path("runs").iterdir()))) == (False, 3)
    assert (earlier / "result.json").read_bytes() == before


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


def test_a_run_on_links_with_the_earlier_negatives_is_not_mixed_with_today_s(command):
    words = unpacked(3)["links"]["command"].split()
    assert "against other negatives" in command(*words, "--out=stopped/links", code=2)
    result = json.loads(command(*words, "--init-from=finished/links", "--json"))
    assert result["settings"]["train"]["init_from"] == "finished/links"
