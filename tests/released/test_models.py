"""Every model and mode of the first release, against what that release stored and computed."""

import json
import zipfile
from pathlib import Path

import pytest

import zoo
from tests.graphs import assert_close
from tests.released.record import load_data
from zoo.experiment.evaluation import evaluate, load_inference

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


@pytest.mark.parametrize("name", ["tables", "molecules"])
def test_a_default_folder_on_data_that_is_read_otherwise_today_is_found_and_ends_as_it_did(name, capsys):
    """The files have an index, dates, timestamps, truth values in two cases, small components and odd spellings."""
    with zipfile.ZipFile(ARCHIVE.with_name("format1-own-data.zip")) as archive:
        archive.extractall()
    case = json.loads(Path("index.json").read_text())[name]
    result = zoo.train("s2gcn", zoo.Files(**case["files"]), device="cpu", **case["arguments"])
    assert "resuming" in capsys.readouterr().err
    # The tables have a repeated eigenvalue. The rescaled estimator depends on its basis, which is LAPACK's choice.
    run, tolerance = result["runs"][0], 0.3 if name == "tables" else 1e-3
    assert [run["val"], run["test"]] == pytest.approx([case["val"], case["test"]], rel=tolerance)
    scores = evaluate(load_inference(result["folder"], None, {}, "cpu", None, scores=True))
    assert scores["val"] == pytest.approx(run["val"], rel=1e-3 if name == "tables" else 0.2)
