import json
import math
import os
import pickle
import signal
import statistics
from functools import partial
from pathlib import Path

import dgl
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader

import zoo
from tests.runs import MODES, SMALL, assert_same_run, data_for, history_of, labelled_graph, weights_of
from zoo.nn.model import Model
from zoo.trainers import source as feed
from zoo.trainers.loop import Trainer
from zoo.trainers.optimisation import learning_rate
from zoo.trainers.options import TrainOptions
from zoo.trainers.stopping import Interrupted
from zoo.utils.tensors import read_tensors

NOISY = {"model.dropout": 0.3, "model.norm": "batch"}
FAST = NOISY | {"train.optimizer": "soap", "train.average": 0.9}


def train(mode, out, model="s2gcn", data=None, **settings):
    data = data_for(mode) if data is None else data
    return zoo.train(model, data, recipe="plain", settings=SMALL | MODES[mode] | settings, out=out)


def stop_after(monkeypatch, updates, stop):
    original, count = Trainer.update, iter(range(1, 10**6))

    def update(self, steps):
        taken = original(self, steps)
        if next(count) == updates:
            stop()
        return taken

    monkeypatch.setattr(Trainer, "update", update)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_learns(mode):
    history = history_of(train(mode, "run", **{"train.epochs": 25}))
    assert history[-1]["loss"] < 0.6 * history[0]["loss"]


@pytest.mark.parametrize(
    ("mode", "settings"),
    [(mode, settings) for mode in MODES for settings in (NOISY, FAST)]
    + [("full", {}), ("full", {"model.label_input": True}), ("batch", NOISY | {"train.accumulate": 2})],
    ids=str,
)
@pytest.mark.parametrize("updates", [pytest.param(3, marks=pytest.mark.slow), 5])
def test_a_stopped_run_resumes_to_the_unbroken_runs_weights(mode, settings, updates, monkeypatch, capsys):
    unbroken = train(mode, "unbroken", **settings)
    stop_after(monkeypatch, updates, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(Interrupted):
        train(mode, "broken", **settings)
    assert_same_run(train(mode, "broken", **settings), unbroken)
    assert "resuming" in capsys.readouterr().err


def test_a_signal_stops_a_long_epoch_at_the_next_update(monkeypatch):
    stop_after(monkeypatch, 2, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(Interrupted) as stop:
        train("batch", "run", **{"train.batch_size": 1})
    position = read_tensors(Path("run/split0-seed0/state.safetensors"), "training state")[1]["position"]
    assert (position["steps"], position["epochs"], stop.value.exit_code) == (2, 0, 130)


@pytest.mark.parametrize("mode", ["batch", "neighbor", "metis"])
@pytest.mark.parametrize("start", [pytest.param("fork", marks=pytest.mark.slow), "pickled as for spawn"])
def test_workers_do_not_change_the_result(mode, start, monkeypatch):
    if start != "fork":
        monkeypatch.setattr(
            feed, "DataLoader", lambda steps, **options: DataLoader(pickle.loads(pickle.dumps(steps)), **options)
        )
    assert_same_run(train(mode, "workers", **NOISY, **{"train.workers": 2}), train(mode, "alone", **NOISY))


@pytest.mark.slow
def test_spawned_workers(monkeypatch):
    monkeypatch.setattr(feed, "DataLoader", partial(DataLoader, multiprocessing_context="spawn"))
    assert_same_run(train("neighbor", "workers", **{"train.workers": 1}), train("neighbor", "alone"))


@pytest.mark.parametrize(
    ("model", "settings", "passes"),  # six epochs and the test
    [
        ("s2gcn", {}, 8),
        ("s2gcn", {"model.head_dropout": 0.3}, 8),
        ("s2gcn", {"model.norm": "batch"}, 13),
        ("flode-schrodinger", {}, 8),
        ("flode-schrodinger", {"model.dropout": 0.3}, 8),
        ("flode-heat", {"model.dropout": 0.3, "train.precision": "bfloat16"}, 8),
        ("flode-heat", {"model.input_dropout": 0.3}, 13),
    ],
    ids=str,
)
def test_sharing_a_pass_between_validation_and_training_changes_nothing(model, settings, passes, monkeypatch):
    check, calls = Model._checked, []
    monkeypatch.setattr(Model, "_checked", lambda *given, **named: calls.append(1) or check(*given, **named))
    shared = train("full", "shared", model, **settings)
    assert len(calls) == passes + 2  # one more for each half of the validation part
    monkeypatch.setattr("zoo.runs.experiment.cached_forward", lambda model: None)
    assert_same_run(train("full", "separate", model, **settings), shared)


def test_accumulation_equals_a_larger_batch():
    data = data_for("batch")[:20]  # twelve train
    large = train("batch", "large", data=data, **{"train.batch_size": 6})
    accumulated = train("batch", "accumulated", data=data, **{"train.batch_size": 3, "train.accumulate": 2})
    torch.testing.assert_close(weights_of(accumulated), weights_of(large), rtol=0, atol=1e-4)


@pytest.mark.parametrize("mode", ["full", "neighbor", "metis"])
def test_test_labels_reach_neither_training_nor_selection(mode):
    flipped = labelled_graph()
    flipped.ndata["label"] = flipped.ndata["label"] ^ flipped.ndata["test_mask"]
    one, other = (
        train(mode, out, data=data, **{"model.label_input": True}) for out, data in [("a", None), ("b", flipped)]
    )
    assert history_of(one) == history_of(other)
    assert one["test_mean"] == pytest.approx(1 - other["test_mean"])


def test_early_stopping_keeps_the_best_epoch():
    result = train("full", "run", **{"train.epochs": 500, "train.patience": 7})
    (run,), scores = result["runs"], [entry["val"]["accuracy"] for entry in history_of(result)]
    assert (run["best_epoch"], run["epochs"]) == (scores.index(max(scores)) + 1, run["best_epoch"] + 7)
    graph = labelled_graph()
    right = zoo.load_pretrained("run")(graph, graph.ndata["feat"]).argmax(1) == graph.ndata["label"]
    for part in ("val", "test"):
        assert right[graph.ndata[f"{part}_mask"]].double().mean().item() == pytest.approx(run[part])


def test_the_schedule_warms_up_and_falls_as_a_cosine():
    options = TrainOptions(epochs=10, warmup=2, lr=1.0)
    rates = [learning_rate(options, update, 2) for update in range(20)]
    assert rates[:5] == [0.25, 0.5, 0.75, 1, 1]
    assert (rates[12], rates[19]) == pytest.approx((0.5, (1 + math.cos(math.pi * 15 / 16)) / 2))


def test_the_trapezoid_falls_over_the_second_half():
    options = TrainOptions(epochs=4, warmup=1, lr=1.0, schedule="trapezoid")
    assert [learning_rate(options, update, 2) for update in range(8)] == [0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def test_an_epoch_may_end_before_the_training_set(monkeypatch):
    updates = []
    monkeypatch.setattr(Trainer, "_seed", lambda self, step: updates.append(step))
    train("batch", "run", **{"train.epoch_steps": 2})
    assert updates == list(range(12))


@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
def test_the_loop_equals_a_plain_one(optimizer):
    settings = {"train.optimizer": optimizer, "train.weight_decay": 0.1, "train.clip": 0.05, "train.eval_every": 6}
    result = train("full", "run", **settings, **{"train.schedule": "constant"})
    torch.manual_seed(0)
    model, graph = zoo.create_model("s2gcn", 3, 2, hidden=8, layers=2), labelled_graph()
    plain = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[optimizer](
        model.parameters(), 0.03, weight_decay=0.1
    )
    for _ in range(6):
        plain.zero_grad()
        torch.nn.functional.cross_entropy(model(graph, graph.ndata["feat"])[:24], graph.ndata["label"][:24]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.05)
        plain.step()
    torch.testing.assert_close(weights_of(result), dict(model.state_dict()), rtol=0, atol=1e-4)


def test_several_seeds_are_summarised_and_finished_ones_skipped(capsys):
    zoo.train("gcn", labelled_graph(), settings=SMALL, seeds=[1], out="run")
    result = zoo.train("gcn", labelled_graph(), settings=SMALL, seeds=[0, 1, 2], out="run")
    tests = [run["test"] for run in result["runs"]]
    assert (result["test_mean"], result["test_std"]) == pytest.approx((statistics.mean(tests), statistics.stdev(tests)))
    assert capsys.readouterr().err.count("finished earlier") == 1
    assert json.loads(Path("run/result.json").read_text()) | {"folder": "run"} == result


def test_tensorboard_has_the_curves():
    history = history_of(train("full", "run"))
    events = EventAccumulator("run/split0-seed0").Reload()
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx([e["loss"] for e in history])
    assert [event.step for event in events.Scalars("val/accuracy")] == [1, 2, 3, 4, 5, 6]


def test_other_settings_on_an_old_folder_are_refused_with_the_difference():
    train("full", "run")
    with pytest.raises(zoo.ZooError, match=r"train\.lr was 0\.03 and is now 0\.5"):
        train("full", "run", **{"train.lr": 0.5})


def test_a_diverging_run_is_marked_as_failed():
    result = train("full", "run", **{"train.lr": 1e30, "train.clip": "none"})
    assert (result["runs"][0]["status"], result["test_mean"]) == ("failed", None)


def test_a_run_that_diverges_late_keeps_its_best_checkpoint_and_the_next_seed_goes_on(monkeypatch, command):
    original = Trainer.update

    def update(self, steps):
        if (self._context.seed, self.state.position.steps) == (0, 3):
            self._model.head.layers[-1].weight.data.fill_(torch.nan)
        return original(self, steps)

    monkeypatch.setattr(Trainer, "update", update)
    graph = labelled_graph()
    result = zoo.train("gcn", graph, settings=SMALL | {"train.eval_every": 1}, seeds=[0, 1], out="run")
    failed, finished = result["runs"]
    assert (failed["status"], finished["status"], result["test_mean"]) == ("failed", "finished", finished["test"])
    assert zoo.load_pretrained(Path("run", failed["checkpoint"]))(graph, graph.ndata["feat"]).isfinite().all()
    assert "1, 1 failed" in command("leaderboard", "run", "--dataset=own-data")


def test_a_class_that_only_the_test_set_has(capsys):
    graph = labelled_graph()
    graph.ndata["label"][graph.ndata["test_mask"]] = 2
    result = train("full", "run", data=graph, **{"train.loss": "weighted-ce"})
    assert (result["runs"][0]["status"], zoo.load_pretrained("run").signature.out_dim) == ("finished", 3)
    assert "class 2" in capsys.readouterr().err


def test_features_that_are_not_finite_are_named():
    graph = labelled_graph()
    graph.ndata["feat"][7, 1] = torch.nan
    with pytest.raises(zoo.ZooError, match="nan in row 7, column 1"):
        train("full", "run", data=graph)


@pytest.mark.parametrize(
    ("model", "mode", "advice"),
    [
        ("s2gcn", "full", "--mode neighbor.*model.k"),
        ("gcn", "batch", "batch_size"),
        ("flode-heat", "full", "model.rank"),
    ],
)
def test_running_out_of_memory_gives_advice(model, mode, advice, monkeypatch):
    stop_after(monkeypatch, 1, lambda: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(zoo.ZooError, match=f"Out of memory.*{advice}"):
        train(mode, "run", model)


@pytest.mark.parametrize("mode", ["neighbor", "metis"])
def test_dgls_random_numbers_after_training_follow_the_callers_seed(mode):
    draws = []
    for run, seed in enumerate((1, 2, 1)):
        dgl.seed(seed)
        train(mode, str(run), "gcn", **{"train.epochs": 1})
        draws.append(int(dgl.random.choice(10**9, 1)))
    assert draws[0] == draws[2] != draws[1]


def test_the_plateau_schedule_halves_as_pytorchs_does():
    result = train("full", "run", "gcn", **{"train.schedule": "plateau", "train.epochs": 80, "train.warmup": 0})
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.03)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, patience=20, threshold=0)
    for entry in history_of(result):
        assert entry["lr"] == optimizer.param_groups[0]["lr"]
        schedule.step(entry["val"]["accuracy"])
    assert entry["lr"] < 0.01
