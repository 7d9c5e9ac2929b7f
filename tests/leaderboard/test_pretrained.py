import json
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.leaderboard import pinned
from tests.released.record_outputs import outputs_of
from zoo.recipes.settings import Settings
from zoo.report.boards import shipped_results
from zoo.runs.predictors.sources import FOLDER, pretrained_card

REAL_FILES = {
    "chameleon": "heterophilous-graphs/chameleon_directed.npz",
    "chameleon-filtered": "heterophilous-graphs/chameleon_filtered.npz",
    "peptides-func": "",
    "molecules": "",
    "minesweeper": "heterophilous-graphs/minesweeper.npz",
}


@pytest.mark.slow  # their data takes minutes to prepare
@pytest.mark.parametrize("name", zoo.list_pretrained())
def test_a_cards_scores_recompute(command, real_data, name):
    card = pretrained_card(name)
    file = REAL_FILES.get(card["dataset"])
    data = ["--data-dir", real_data(file)] if file is not None else []
    report = json.loads(command("eval", name, "--json", *data))
    assert (report["val"], report["test"]) == pytest.approx((card["val"], card["test"]), abs=0.002)


@pytest.mark.parametrize("name", zoo.list_pretrained())
def test_a_checkpoint_is_the_best_validated_run_of_a_shipped_result(name):
    card = pretrained_card(name)
    wanted, key = Settings.parse(card["model"], card["dataset"], card["settings"]), (card["model"], card["dataset"])
    records = [record for record in shipped_results() if (record.model, record.dataset) == key and not record.suite]
    records = [record for record in records if Settings.parse(*key, record.settings) == wanted]
    best = [max(record.runs, key=lambda run: run.val) for record in records]
    assert (card["split"], card["seed"], card["test"]) in [(run.split, run.seed, run.test) for run in best]
    assert name.startswith(f"{card['model']}.{card['dataset']}")


@pytest.mark.parametrize("name", ["s2gcn.peptides-func", "s2gine.molecules", "s2dirgcn.associative-recall.30k"])
def test_a_large_checkpoint_gives_its_released_outputs(name):
    released = json.loads((Path(__file__).parents[1] / "released/pretrained-outputs.json").read_text())
    np.testing.assert_allclose(outputs_of(name), released[name], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", zoo.list_pretrained())
def test_a_checkpoint_gives_its_pinned_outputs(name):
    expected = json.loads(Path(__file__).with_name("pinned.json").read_text())[name]
    np.testing.assert_allclose(pinned.outputs_of(name), expected, atol=1e-4 * np.abs(expected).max())


def test_each_family_has_weights_within_the_size_limit():
    models, pairs = ({".".join(name.split(".")[:parts]) for name in zoo.list_pretrained()} for parts in (1, 2))
    for model in "s2gcn", "s2gat", "s2dirgcn", "flode-heat", "flode-schrodinger":
        assert pairs >= {f"{model}.peptides-func", f"{model}.associative-recall"}
        assert pairs & {f"{model}.{name}" for name in ("chameleon", "chameleon-filtered", "minesweeper")}
    assert models >= {"s2gine", "gcn", "gps", "stable-chebnet", "dir-gnn"}
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 15e6
