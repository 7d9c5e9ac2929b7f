"""Trains in forked processes that die at seeded moments, and again to the end. Forking saves importing each time."""

import gc
import itertools
import json
import os
import random
import signal
import sys
from pathlib import Path

import zoo
from zoo.trainers import loop

MOMENTS = int(sys.argv[1])
IN_CACHE = MOMENTS // 3
SETTINGS = {"model.hidden": 8, "model.dropout": 0.3, "model.norm": "batch", "model.rwse_dim": 2, "train.batch_size": 2}
SETTINGS |= {"data.train_graphs": 4, "data.val_graphs": 2, "data.test_graphs": 2, "data.cluster_nodes": [5, 6]}
CHANGES = {"os.rename", "os.mkdir", "os.remove", "shutil.rmtree"}


class Fuse:
    """Counts the changes to files, and kills the process before the one numbered `last`."""

    def __init__(self):
        self.seen, self.last = [], None
        sys.addaudithook(self.hear)

    def hear(self, event, arguments):
        if event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            if len(self.seen) == self.last:
                os.kill(os.getpid(), signal.SIGKILL)
            self.seen.append(str(arguments[0]))


def train(name):
    os.environ["ZOO_CACHE_DIR"] = f"{name}/cache"
    return zoo.train("s2gcn", "cluster", settings=SETTINGS, epochs=2, seeds=[0, 1], out=f"{name}/run", device="cpu")


if __name__ == "__main__":
    loop.SECONDS_BETWEEN_SAVES = 0
    os.fsync = lambda descriptor: None  # what a killed process has written reaches the disk all the same
    train("imports")
    gc.freeze()  # or each child would copy every page to look for garbage
    fuse = Fuse()
    train("unbroken")
    places = [[n for n, path in enumerate(fuse.seen) if f"unbroken/{part}" in path] for part in ("cache", "run")]
    draw, report = random.Random(0), {"unbroken": train("unbroken"), "killed": []}
    for moment in itertools.chain(draw.sample(places[0], IN_CACHE), draw.sample(places[1], MOMENTS - IN_CACHE)):
        if not (child := os.fork()):
            fuse.seen, fuse.last = [], moment
            train(moment)
            os._exit(0)
        report["killed"].append([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), train(moment)])
    Path("report.json").write_text(json.dumps(report))
