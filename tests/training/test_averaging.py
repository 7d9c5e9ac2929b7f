import pytest
import torch

import zoo
from tests.runs import MODES, SMALL, data_for, history_of, labelled_graph, weights_of
from zoo.trainers.loop import Trainer

NOISY = {"model.dropout": 0.3, "model.norm": "batch"}


def train(mode, out, **settings):
    return zoo.train("s2gcn", data_for(mode), recipe="plain", settings=SMALL | MODES[mode] | settings, out=out)


def test_the_checkpoint_holds_the_average_of_the_weights(monkeypatch):
    update, seen = Trainer.update, []

    def recording(self, steps):
        seen.extend([] if seen else [{name: own.detach().clone() for name, own in self._model.named_parameters()}])
        taken = update(self, steps)
        seen.append({name: own.detach().clone() for name, own in self._model.named_parameters()})
        return taken

    monkeypatch.setattr(Trainer, "update", recording)
    result = train("batch", "run", **{"train.average": 0.6, "train.eval_every": 6, "train.accumulate": 2})
    average = seen[0]
    for count, weights in enumerate(seen[1:], 1):
        decay = min(0.6, count / (count + 9))
        average = {name: decay * average[name] + (1 - decay) * weights[name] for name in average}
    assert decay == 0.6
    torch.testing.assert_close({name: weights_of(result)[name] for name in average}, average)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("settings", [{}, NOISY], ids=["plain", "noisy"])
def test_averaging_leaves_the_training_as_it_is(mode, settings):
    plain, averaged = (
        history_of(train(mode, "a", **settings)),
        history_of(train(mode, "b", **settings, **{"train.average": 0.9})),
    )
    assert [entry["loss"] for entry in averaged] == pytest.approx([entry["loss"] for entry in plain], rel=1e-5)
    assert averaged[-1]["val"]["loss"] != plain[-1]["val"]["loss"]


@pytest.mark.parametrize("mode", ["full", "neighbor"])
def test_batch_statistics_are_those_of_the_averaged_weights(mode):
    train(mode, "run", **NOISY, **{"train.average": 0.9})
    model, graph, inputs = zoo.load_pretrained("run"), labelled_graph(), []
    norm = next(module for module in model.modules() if isinstance(module, torch.nn.BatchNorm1d))
    norm.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    model(graph, graph.ndata["feat"])
    torch.testing.assert_close(norm.running_mean, inputs[0].mean(0))
    torch.testing.assert_close(norm.running_var, inputs[0].var(0, correction=mode == "full"))
