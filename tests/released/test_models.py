"""Every model and mode of the first release, against what that release stored and computed."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

import zoo
from tests.graphs import assert_close
from tests.released.record import load_data

ARCHIVE = Path(__file__).with_name("format1-models.zip")
CASES = json.loads(zipfile.Path(ARCHIVE, "index.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_checkpoint_predicts_and_a_stopped_run_ends_as_they_did(name, capsys):
    case = CASES[name]
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(".", [file for file in archive.namelist() if file.startswith((name, "graph"))])
    data = load_data(case["data"])
    assert_close(zoo.predict(f"{name}.safetensors", data, device="cpu")["p_1"], case["p_1"], 1e-5)
    zoo.train(case["model"], data, recipe="plain", settings=case["settings"], device="cpu", out=name)
    assert "resuming in epoch 3" in capsys.readouterr().err
    # A bias before BatchNorm has only rounding for a gradient, which Adam turns into whole steps.
    assert_close(zoo.predict(name, data, device="cpu")["p_1"], case["p_1"], 2e-2 if "gatedgcn" in name else 5e-3)


@pytest.fixture
def own_data():
    """The files have an index, dates, timestamps, truth values in two cases, small components and odd spellings."""
    shutil.unpack_archive(ARCHIVE.with_name("format1-own-data.zip"))
    return json.loads(Path("index.json").read_text())


def resume(case, capsys):
    result = zoo.train("s2gcn", zoo.Files(**case["files"]), device="cpu", **case["arguments"])
    assert "resuming" in capsys.readouterr().err
    return result


def test_a_default_folder_of_molecules_is_found_and_ends_as_it_did(own_data, capsys):
    case = own_data["molecules"]
    (folder,) = {path.parents[1] for path in Path("runs").rglob("model.safetensors")}
    before = json.loads(ARCHIVE.with_name("format1-own-data-predictions.json").read_text())
    assert_close(zoo.predict(folder, device="cpu")["prediction"], before, 1e-5)
    (run,) = resume(case, capsys)["runs"]
    assert [run["val"], run["test"]] == pytest.approx([case["val"], case["test"]], rel=1e-3)


def test_a_default_folder_of_tables_is_found_and_resumes_on_the_data_that_it_began_on(own_data, capsys):
    """Its graph has a repeated eigenvalue, so its last digits are LAPACK's. The stored hash of its data is exact."""
    folders = {path.parent: json.loads(path.read_text()) for path in Path("runs").glob("*/settings.json")}
    result = resume(own_data["tables"], capsys)
    assert result["data_digest"] == folders[Path(result["folder"])]["data_digest"]
    assert result.predictor.evaluate()["val"] == pytest.approx(result["runs"][0]["val"], rel=1e-3)
