import json
from pathlib import Path

import pytest

import zoo
from tests.runs import SMALL, labelled_graph
from zoo.runs.fit import Fitting

TINY = ["--model=s2gcn", "--dataset=dsbm", "--set=data.cluster_nodes=20", "--epochs=3", "--set=model.k=7"]
SEARCH = {"train.lr": "0.001..0.1:log", "model.hidden": "4..12", "model.activation": ["relu", "gelu"]}


def trials_of(folder):
    return json.loads(Path(folder, "sweep.json").read_text())["trials"]


def sweep(out, count, graph=None, space=SEARCH):
    return zoo.sweep("gcn", graph or labelled_graph(), search=space, trials=count, settings=SMALL, out=out)


def test_the_winner_becomes_a_recipe_a_result_on_all_splits_and_a_row(command, monkeypatch):
    command("prepare", *TINY[:3], TINY[4])
    monkeypatch.delattr("zoo.spectral.eigen.decompose")  # every trial finds the spectrum in the cache
    arguments = ["--search=train.lr=0.001..0.1:log", "--trials=3", "--splits=0", "--out=sweep", "--json"]
    result = json.loads(command("sweep", *TINY, *arguments))
    best = max(trials_of("sweep"), key=lambda trial: trial["val"])
    assert (len(result["runs"]), result["runs"][0]["val"]) == (10, best["val"])
    again = json.loads(command("run", "--model=s2gcn", "--recipe=sweep/best.toml", "--splits=3", "--json"))
    assert again["runs"][0]["scores"] == result["runs"][3]["scores"]
    assert command("leaderboard", "sweep", "--dataset=dsbm").count("best of 3 trials") == 1


def test_test_labels_steer_nothing():
    flipped = labelled_graph()
    flipped.ndata["label"] = flipped.ndata["label"] ^ flipped.ndata["test_mask"]
    one, other = sweep("a", 3), sweep("b", 3, flipped)
    assert trials_of("a") == trials_of("b")
    assert one["test_mean"] == pytest.approx(1 - other["test_mean"])


def test_a_stopped_sweep_goes_on_as_an_unbroken_one(monkeypatch):
    sweep("unbroken", 13)  # beyond the ten random trials that Optuna begins with
    original, calls = Fitting.run, iter(range(100))

    def fit(*arguments):
        if next(calls) == 11:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(Fitting, "run", fit)
    with pytest.raises(KeyboardInterrupt):
        sweep("broken", 13)
    sweep("broken", 13)
    assert (trials_of("broken"), next(calls)) == (trials_of("unbroken"), 15)
    with pytest.raises(zoo.ZooError, match="differs in its search"):
        sweep("broken", 14, space={"train.lr": [0.1, 0.2]})


@pytest.mark.parametrize("space", [{"train.lr": [1e30, 1e31]}, {"model.layers": [0, -1]}])
def test_a_failed_trial_is_recorded_and_passed_over(space):
    result = sweep("sweep", 3, space=space)
    assert [trial["status"] for trial in trials_of("sweep")] == ["finished", "failed", "failed"]
    assert result["runs"][0]["status"] == "finished"


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("train.rl=1,2", "Did you mean 'train.lr'"),
        ("train.lr=0..1:log", "LOW above 0"),
        ("train.lr=0.1", "choices with commas"),
        ("train.lr", "KEY=VALUES"),
        ("data.seed=1,2", "changes what is scored"),
    ],
)
def test_a_search_that_cannot_work_is_refused(command, search, message):
    assert message in command("sweep", *TINY, f"--search={search}", code=2)
    assert not Path("runs").exists()
