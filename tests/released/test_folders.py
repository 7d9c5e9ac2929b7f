"""Runs, sweeps and comparisons of format 2, finished and stopped, against what that release gave."""

import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import zoo

ARCHIVE = Path(__file__).with_name("format2-folders.zip")
CASES = json.loads(zipfile.Path(ARCHIVE, "index.json").read_text())
STOPPED = [name for name in CASES if zipfile.Path(ARCHIVE, f"stopped/{name}/").exists()]


@pytest.fixture(autouse=True)
def _unpacked(_fresh_start):
    shutil.unpack_archive(ARCHIVE)


def scores_of(result):
    rows = sorted(result.get("rows", ()), key=lambda row: row["model"])
    if rows:
        return [row[key] for row in rows for key in ("val_mean", "test_mean")]
    return [run[part] for run in result["runs"] for part in ("val", "test")]


def go_on(command, state, name, names_folder=False):
    """Give a case's command again, with its folder where the release left it."""
    case = CASES[name]
    Path("runs").mkdir(exist_ok=True)
    Path(state, name).rename(Path("runs", case["folder"]))
    out = [f"--out=runs/{case['folder']}"] if names_folder else []
    result = json.loads(command(*case["command"].split(), *out, "--json"))
    assert [path.name for path in Path("runs").iterdir()] == [case["folder"]]
    return result


@pytest.mark.parametrize("name", CASES)
def test_every_stored_model_predicts_and_scores_as_it_did(name):
    for inner, stored in CASES[name]["models"].items():
        predictor = zoo.load(Path("finished", name, inner), "cpu")
        predictor.store(Path("again.safetensors"))
        wanted = pd.DataFrame(stored["predictions"])
        for model in predictor, zoo.load("again.safetensors", "cpu"):
            found = model.predict(coverage=0.8 if "rows" in CASES[name]["result"] else None)
            pd.testing.assert_frame_equal(found[wanted.columns], wanted, check_dtype=False, atol=1e-5, rtol=1e-6)
        scores = predictor.evaluate()
        assert [scores["val"], scores["test"]] == pytest.approx([stored["scores"][part] for part in ("val", "test")])


@pytest.mark.parametrize("name", CASES)
def test_a_finished_folder_is_recognised(command, name):
    assert scores_of(go_on(command, "finished", name, names_folder=True)) == pytest.approx(
        scores_of(CASES[name]["result"])
    )
    assert "trial 1" not in command.notes


def test_a_finished_default_folder_is_taken_again_only_if_its_data_is_read_as_it_was(command):
    go_on(command, "finished", "generated")
    Path("finished", "folds").rename(earlier := Path("runs", CASES["folds"]["folder"]))
    before = (earlier / "result.json").read_bytes()
    result = json.loads(command(*CASES["folds"]["command"].split(), "--json"))
    assert (result["settings"]["data"]["directed"], len(list(Path("runs").iterdir()))) == (False, 3)
    assert (earlier / "result.json").read_bytes() == before


@pytest.mark.parametrize("name", ["run", "comparison"])
def test_an_earlier_checkpoint_is_not_scored_on_its_training_rows_after_an_edit(name):
    nodes, folder = pd.read_csv("nodes.csv"), Path("finished", name)
    trained = pd.read_csv(folder / "split.csv")["split"] == "train"
    nodes.loc[trained.idxmax(), "team"] = min(set(nodes["team"]) - {nodes["team"][trained.idxmax()]})
    nodes.to_csv("nodes.csv", index=False)
    assert zoo.load(folder).evaluate()["test"] == pytest.approx(CASES[name]["result"]["test_mean"])
    (folder / "split.csv").unlink()
    with pytest.raises(zoo.ZooError, match="did not record its training rows"):
        zoo.load(folder).evaluate()


@pytest.mark.parametrize("name", STOPPED)
def test_a_stopped_folder_ends_as_it_would_have(command, name):
    assert scores_of(go_on(command, "stopped", name)) == pytest.approx(scores_of(CASES[name]["result"]), abs=1e-5)
    assert "esuming" in command.notes
