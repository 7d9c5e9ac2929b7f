"""What each rank of test_ranks runs. It records its last weights and the nodes that it trained on.

It ends as ``python -m zoo.run`` with its arguments, which spares a second launch.
"""

import json
import os
import runpy
import signal
import sys
from pathlib import Path

from safetensors.torch import save_file

import zoo
from tests.runs import MODES, SMALL, data_for, labelled_graph
from zoo.trainers.loop import Trainer
from zoo.trainers.sampled import NeighborSource
from zoo.trainers.stopping import Interrupted

COMMAND_BEGINS = "The command begins."
RANK = os.environ.get("RANK")
PLAIN = MODES["batch"] | {"train.lr": 0.003}
DOUBLED = PLAIN | {"train.batch_size": 6}
NOISY = {"model.dropout": 0.3, "model.norm": "batch"}
FAST = NOISY | {"train.optimizer": "soap", "train.average": 0.9}
TWO_STAGES = "stages = [{ train = { weight_decay = 0.1 } }, { train = { schedule = 'trapezoid' } }]"


def train(name, data, settings, stop_at=None, recipe="plain"):
    update, step, seen = Trainer.update, NeighborSource.step, []

    def recording_update(self, steps):
        taken = update(self, steps)
        save_file({key: value.detach() for key, value in self._model.named_parameters()}, f"{name}-{RANK}.safetensors")
        if self.state.position.steps == stop_at and RANK == "1":
            os.kill(os.getpid(), signal.SIGTERM)
        return taken

    def recording_step(self, epoch, index):
        made = step(self, epoch, index)
        seen.extend(made.inputs["x"][made.rows, 0].tolist() if made.counts and epoch == 0 else [])
        return made

    Trainer.update, NeighborSource.step = recording_update, recording_step
    try:
        result = zoo.train("s2gcn", data, recipe=recipe, settings=SMALL | settings, out=name, device="cpu")
        Path(f"{name}-{RANK}.json").write_text(json.dumps(result | {"seen": seen}))
    except Interrupted:
        Path(f"{name}-{RANK}.stopped").touch()
    finally:
        Trainer.update, NeighborSource.step = update, step


if __name__ == "__main__":
    os.fsync = lambda descriptor: None
    train("plain", data_for("batch"), PLAIN)
    train("halfway", data_for("batch"), PLAIN, stop_at=5)
    train("begun-alone", data_for("batch"), DOUBLED)
    train("five", labelled_graph(train=5), MODES["neighbor"] | {"train.batch_size": 2})
    for mode in ("batch", "neighbor", "metis", "random"):
        train(mode, data_for(mode), MODES[mode] | NOISY)
        for stop_at in (5, None):
            train(f"resumed-{mode}", data_for(mode), MODES[mode] | NOISY, stop_at)
    Path(f"stages-{RANK}.toml").write_text(TWO_STAGES)
    for name, stop_at in ("staged", None), ("resumed-staged", 5), ("resumed-staged", 2), ("resumed-staged", None):
        train(name, data_for("batch"), MODES["batch"] | FAST, stop_at, f"stages-{RANK}.toml")
    print(COMMAND_BEGINS, file=sys.stderr, flush=True)
    runpy.run_module("zoo.run", run_name="__main__")
