"""Every model and mode of the first release, against what that release stored and computed."""

import json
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
    assert_close(zoo.predict(name, data, device="cpu")["p_1"], case["p_1"], 5e-3)
