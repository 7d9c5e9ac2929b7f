import json

import pytest

import zoo
from zoo.experiment.pretrained import FOLDER, pretrained_card
from zoo.leaderboard.records import shipped_records

REAL_FILES = {
    "chameleon": "heterophilous-graphs/chameleon_directed.npz",
    "minesweeper": "heterophilous-graphs/minesweeper.npz",
}


@pytest.mark.parametrize("name", zoo.list_pretrained())
def test_a_cards_scores_recompute(command, real_data, name):
    card = pretrained_card(name)
    if card["dataset"] in ("peptides-func", "molecules"):
        pytest.skip(f"preparing its molecules takes minutes: run zoo eval {name}")
    if name.endswith(".30k"):
        pytest.skip(f"its 20 million nodes take a minute: run zoo eval {name}")
    file = REAL_FILES.get(card["dataset"])
    data = ["--data-dir", real_data(file)] if file else []
    report = json.loads(command("eval", name, "--json", *data))
    assert (report["val"], report["test"]) == pytest.approx((card["val"], card["test"]), abs=0.002)


@pytest.mark.parametrize("name", zoo.list_pretrained())
def test_a_checkpoint_is_the_best_validated_run_of_a_shipped_result(name):
    card = pretrained_card(name)
    (record,) = (
        r
        for r in shipped_records()
        if (r.model, r.dataset, r.settings) == (card["model"], card["dataset"], card["settings"])
    )
    best = max(record.runs, key=lambda run: run.val)
    assert (card["split"], card["seed"], card["test"]) == (best.split, best.seed, best.test)
    assert name.startswith(f"{record.model}.{record.dataset}")


def test_the_recall_model_reads_30000_tokens(command):
    sizes = [word for part in ("train", "val", "test") for word in ("--set", f"data.{part}_graphs=8")]
    report = json.loads(command("eval", "s2dirgcn.associative-recall.30k", "--json", *sizes))
    assert report["val"] + report["test"] > 1  # guessing the commonest value scores 0.2 on each


def test_each_family_has_weights_within_the_size_limit():
    models = {name.split(".")[0] for name in zoo.list_pretrained()}
    assert models >= {"s2gcn", "s2gat", "s2dirgcn", "flode-heat", "flode-schrodinger"}
    assert models >= {"s2gine", "gcn", "gps", "stable-chebnet", "dir-gnn"}
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 15e6
