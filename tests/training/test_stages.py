import json
import os
import signal
from pathlib import Path

import pytest
import torch

import zoo
from tests.runs import SMALL, assert_same_run, labelled_graph, weights_of
from zoo.recipes.settings import make_plan
from zoo.trainers.loop import Trainer
from zoo.trainers.stopping import Interrupted

COMMON = """
dataset = "associative-recall"
model = { hidden = 12, layers = 1, k = 2, dropout = 0.1 }
train = { epochs = 2, batch_size = 8, optimizer = "soap", average = 0.9 }
data = { vocabulary = 4, train_graphs = 16, val_graphs = 8, test_graphs = 8, test_lengths = "none", lengths = [8, 9] }
"""
STAGES = [{"data.lengths": [4, 5], "train.lr": 0.02}, {"data.seed": 1, "model.dropout": 0.0}, {"train.lr": 0.001}]
STAGED = (
    COMMON
    + """
[[stages]]
data = { lengths = [4, 5] }
train = { lr = 0.02 }
[[stages]]
data = { seed = 1 }
model = { dropout = 0.0 }
[[stages]]
train = { lr = 0.001 }
"""
)


def train(text, out, *data, **arguments):
    Path("recipe.toml").write_text(text)
    return zoo.train("s2gcn", *data, recipe="recipe.toml", out=out, **arguments)


def test_stages_equal_runs_that_start_from_each_other():
    staged, start = train(STAGED, "staged"), None
    for number, settings in enumerate(STAGES):
        chained = train(COMMON, str(number), settings=settings, init_from=start)
        start = chained["folder"]
    assert_same_run(staged, chained)
    earlier = [json.loads(path.read_text())["seconds"] for path in Path("staged").glob("*/stage*/run.json")]
    assert len(earlier) == len(staged["earlier_stages"]) == 2
    assert staged["runs"][0]["seconds"] >= round(sum(earlier), 2)


def test_a_run_resumes_in_any_stage(monkeypatch):
    unbroken, update, updates = train(STAGED, "unbroken"), Trainer.update, []

    def stopping(self, steps):
        updates.append(update(self, steps))
        if len(updates) in (3, 4, 6, 9):  # each stage has four
            os.kill(os.getpid(), signal.SIGTERM)
        return updates[-1]

    monkeypatch.setattr(Trainer, "update", stopping)
    for _ in range(4):
        with pytest.raises(Interrupted):
            train(STAGED, "broken")
        with pytest.raises(zoo.ZooError, match=r"in stage 1, train\.lr was 0\.02 and is now 0\.5"):
            train(STAGED.replace("0.02", "0.5"), "broken")
    assert_same_run(train(STAGED, "broken"), unbroken)
    assert len(updates) == 12


def test_a_stage_that_diverges_fails_the_run():
    result = train(STAGED.replace("lr = 0.02", 'lr = 1e30, clip = "none"'), "run")
    assert (result["runs"][0]["status"], result["test_mean"]) == ("failed", None)


def test_the_printed_recipe_has_the_stages(command):
    Path("a.toml").write_text(STAGED)
    Path("b.toml").write_text(command("run", "--model=s2gcn", "--recipe=a.toml", "--epochs=3", "--print-config"))
    given, printed = make_plan("s2gcn", None, "a.toml", {"train.epochs": 3}), make_plan("s2gcn", None, "b.toml")
    assert (printed.earlier_stages, printed.settings) == (given.earlier_stages, given.settings)
    assert [stage.train.epochs for stage in printed.earlier_stages] == [3, 3]


def test_a_recipe_runs_those_that_it_comes_after_unless_a_checkpoint_stands_for_them():
    whole = make_plan("s2dirgcn", "associative-recall", "grown-30k")
    assert [stage.data.lengths[1] for stage in whole.earlier_stages] == [5, 15, 49, 99, 299, 1999]
    assert [stage.model for stage in whole.earlier_stages] == [whole.settings.model] * 6
    assert not make_plan("s2dirgcn", "associative-recall", "grown-30k", {"train.init_from": "run"}).earlier_stages


def test_weights_that_the_user_has_frozen_stay_so_in_every_stage():
    model = zoo.create_model("s2gcn", 3, 2, hidden=8)
    before = model.body.blocks[0].spatial.convolution.weight.requires_grad_(False).clone()
    Path("recipe.toml").write_text("stages = [{}, {}]")
    result = zoo.train(model, labelled_graph(), recipe="recipe.toml", epochs=2)
    assert torch.equal(weights_of(result)["body.blocks.0.spatial.convolution.weight"], before)


@pytest.mark.parametrize(
    ("stage", "message"),
    [("data = { seed = 1 }", "test rows of another"), ("train = { init_from = 'x' }", "for the whole recipe")],
)
def test_stages_that_cannot_work_are_refused(stage, message):
    with pytest.raises(zoo.ZooError, match=message):
        train(f"stages = [{{ {stage} }}, {{}}]", "run", labelled_graph(), settings=SMALL)
