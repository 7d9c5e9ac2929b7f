"""What was released keeps working, and what it stored keeps opening."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import zoo
from zoo.recipes.settings import make_plan

FORMAT1 = Path(__file__).with_name("format1")
RUN = ["run", "--model=s2gcn", "--recipe=recipe.toml", "--nodes=nodes.csv", "--edges=edges.csv", "--json"]


@pytest.fixture(params=[1, 2], ids="format {}".format)
def stored(request):
    if request.param == 1:
        shutil.copytree(FORMAT1, ".", dirs_exist_ok=True)
    else:
        shutil.unpack_archive(FORMAT1.with_name("format2.zip"))
    return json.loads(Path("finished/result.json").read_text())


def test_a_checkpoint_predicts_and_scores_as_it_did(command, stored):
    pd.testing.assert_frame_equal(zoo.predict("finished"), pd.read_csv("predictions.csv"), check_dtype=False, atol=1e-4)
    assert json.loads(command("eval", "finished", "--json"))["test"] == stored["test_mean"]


def test_a_recipe_gives_the_settings_that_it_gave(stored):
    stored["settings"]["data"].pop("rules", None)  # no longer a setting
    stored["settings"]["data"].pop("split_by", None)  # its new default differs only for molecules
    today = make_plan("s2gcn", "own-data", recipe="recipe.toml").settings.groups()
    assert {group: {key: today[group][key] for key in keys} for group, keys in stored["settings"].items()} == stored[
        "settings"
    ]


def test_a_result_joins_the_leaderboard(command, stored):
    (board,) = json.loads(command("leaderboard", "finished", "--dataset=own-data", "--format=json"))["boards"]
    assert board["rows"][0]["mean"] == stored["test_mean"]


def test_folders_whose_tables_were_read_otherwise_are_refused_and_still_predict(command, stored):
    for words, folder in (RUN, "finished"), (RUN, "stopped"), (["sweep", *RUN[1:], "--trials=3"], "sweep"):
        assert "an earlier release read them otherwise" in command(*words, f"--out={folder}", code=2)
    (winner,) = Path("sweep").glob("trial*")
    assert len(zoo.predict(winner)) == len(zoo.predict("finished")) == len(pd.read_csv("nodes.csv"))
