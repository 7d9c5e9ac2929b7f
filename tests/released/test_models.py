"""Every model and mode of the first release, against what that release stored and computed."""

import json
import shutil
import zipfile
from functools import partial
from pathlib import Path

import pytest

import zoo
from tests.graphs import assert_close
from tests.released.record import load_data
from zoo.recipes.settings import flattened
from zoo.utils.files import read_record

ARCHIVE = Path(__file__).with_name("format1-models.zip")
CASES = json.loads(zipfile.Path(ARCHIVE, "index.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_checkpoint_predicts_and_a_stopped_run_ends_as_they_did(name, capsys):
    case = CASES[name]
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(".", [file for file in archive.namelist() if file.startswith((name, "graph"))])
    data = load_data(case["data"])
    assert_close(zoo.predict(f"{name}.safetensors", data, device="cpu")["p_1"], case["p_1"], 1e-5)
    stored = read_record(Path(name, "settings.json"), "run folder")["settings"]  # with those that came later
    resume = partial(zoo.train, case["model"], data, recipe="plain", settings=flattened(stored), device="cpu", out=name)
    if case["data"] == "graphs.npz":  # these graphs have edge features, which models now read summaries of
        with pytest.raises(zoo.ZooError, match="an earlier release read them otherwise"):
            resume()
        return
    resume()
    assert "resuming in epoch 3" in capsys.readouterr().err
    # A bias before BatchNorm has only rounding for a gradient, which Adam turns into whole steps.
    resumed = zoo.load(name, "cpu")
    resumed.card = resumed.card.updated(reads_labels=False)  # that release observed no validation labels
    assert_close(resumed.predict(data)["p_1"], case["p_1"], 2e-2 if "gatedgcn" in name else 5e-3)


@pytest.fixture
def own_data():
    """The files have an index, dates, timestamps, truth values in two cases, small components and odd spellings."""
    shutil.unpack_archive(ARCHIVE.with_name("format1-own-data.zip"))
    return json.loads(Path("index.json").read_text())


def test_a_stopped_run_on_molecules_predicts_as_it_did(own_data):
    (folder,) = {path.parents[1] for path in Path("runs").rglob("model.safetensors")}
    before = json.loads(ARCHIVE.with_name("format1-own-data-predictions.json").read_text())
    assert_close(zoo.predict(folder, device="cpu")["prediction"], before, 1e-5)
