"""python -m tests.released.record_folders FILE.zip [CASE ...] stores finished and stopped folders of all kinds.

Each is made by a command in its default folder. The index has the command, the folder, what the command printed when it
ran to its end, and what the finished folder predicted and scored. Later releases are held to those.
"""

import contextlib
import io
import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

import zoo
from zoo.cli.app import main
from zoo.trainers.loop import Trainer

GRAPH = "--nodes nodes.csv --edges edges.csv --set model.hidden=6 --set train.epochs=6"
CLASSES = f"{GRAPH} --label team --column ignore=pay --column ignore=bonus"
VALUES = f"{GRAPH} --label pay --label bonus"
MOLECULES = "--smiles molecules.csv --label kind --set model.hidden=6 --set train.epochs=4"
GENERATED = "--dataset dsbm --set data.cluster_nodes=20 --set model.hidden=6 --set train.epochs=6 --splits 0,1"
TABLES = (
    "--nodes customers=customers.csv --nodes orders=orders.csv --nodes products=products.csv "
    "--label customers.interest --key orders.customer_id=customers --key orders.product_id=products "
    "--set model.hidden=6 --set train.epochs=6"
)
EDGES = "--edges payments.csv --label disputed --column known=time"
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
# Each command, and the number of updates after which its stopped twin is stopped.
COMMANDS = {
    "run": (f"run --model s2gcn {CLASSES} --set model.k=4", 3),
    "sampled": (
        f"run --model s2gcn {VALUES} --set model.k=4 --mode neighbor --set train.batch_size=16 "
        "--set train.estimator=rescaled",
        7,
    ),
    "folds": (f"run --model gcn {CLASSES} --set data.folds=3", 9),
    "molecules": (f"run --model gcn {MOLECULES}", 3),
    "generated": (f"run --model flode-heat {GENERATED}", 9),
    "sweep": (f"sweep --model gcn {CLASSES} --trials 3", 9),
    "comparison": (
        f"compare {CLASSES} --trials 1 --models label-propagation,gcn,correct-and-smooth,ensemble",
        9,
    ),
    "values": (f"compare {VALUES} --trials 1 --models label-propagation,mlp,ensemble", None),
    "kernel": ("compare --smiles molecules.csv --label kind --trials 2 --models fingerprint-kernel", None),
    "time": (f"run --model gcn {CLASSES} --column time=joined", 3),
    "links": ("run --model gcn --edges edges.csv --task links --set model.hidden=6 --set train.epochs=6", 3),
    "tables": (f"run --model s2gcn {TABLES} --set model.k=4", 3),
    "edges": (f"run --model gcn {EDGES} --set model.hidden=6 --set train.epochs=2", 3),
    "bagged": (f"compare {CLASSES} --column ignore=joined --trials 2 --models trees,sage,ensemble", 9),
}
# The models of these cases are also saved as files of their own.
SAVED = ("tables", "bagged")


def write_data():
    """A connected graph with random weights, so that its eigenvalues are distinct. Each edge is listed once."""
    rng, size = np.random.default_rng(0), 70
    team = np.arange(size) % 3
    ids = np.array([f"n{number}" for number in range(size)])
    nodes = {
        "id": ids,
        "years": np.where(rng.random(size) < 0.1, np.nan, team + rng.normal(size=size)).round(2),
        "office": rng.choice(["Köln", "Oslo", "Lima", "Pune"], size, p=[0.45, 0.3, 0.2, 0.05]),
        "joined": (pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=size), "D")).date,
        "line": np.arange(size),
        "team": np.array(["design", "sales", "support"])[team],
        "pay": (1e9 + 100 * team + rng.normal(0, 30, size)).round(1),
        "bonus": (team + rng.normal(size=size)).round(2),
    }
    sources = np.concatenate([np.arange(size - 1), np.arange(size - 3), np.arange(size - 6)])
    targets = np.concatenate([np.arange(1, size), np.arange(3, size), np.arange(6, size)])
    edges = {"source": ids[sources], "target": ids[targets], "weight": rng.uniform(0.5, 2, len(sources)).round(2)}
    pd.DataFrame(nodes).to_csv("nodes.csv", index=False)
    pd.DataFrame(edges).to_csv("edges.csv", index=False)
    ends = {"O": "alcohol", "N": "amine", "c1ccccc1O": "alcohol", "C1CCNCC1": "amine"}
    rows = [("C" * length + end, kind) for length in range(1, 11) for end, kind in ends.items()]
    pd.DataFrame(rows, columns=["smiles", "kind"]).to_csv("molecules.csv", index=False)
    for path in (EXAMPLES / "shop").iterdir():
        shutil.copy(path, ".")
    pd.read_csv(EXAMPLES / "payments.csv")[:400].to_csv("payments.csv", index=False)


def printed_by(command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*command.split(), "--json"])
    return json.loads(text.getvalue() or "null")


def stop_after(updates, command):
    update, calls = Trainer.update, []

    def stopping(self, steps):
        calls.append(update(self, steps))
        if len(calls) == updates:
            os.kill(os.getpid(), signal.SIGTERM)
        return calls[-1]

    with patch.object(Trainer, "update", stopping):
        assert printed_by(command) is None


def keep_as(place):
    """Move the one folder under runs/ to `place`, and return its name."""
    (folder,) = Path("runs").iterdir()
    Path(place).parent.mkdir(exist_ok=True)
    folder.rename(place)
    return folder.name


def record(names):
    write_data()
    index = {}
    for name in names:
        command, updates = COMMANDS[name]
        result = printed_by(command)
        case = index[name] = {"command": command, "folder": keep_as(f"finished/{name}"), "result": result, "models": {}}
        rows = [row["model"] for row in result.get("rows", ())]
        winners = [path.name for path in Path("finished", name).glob("trial*")]
        for inner in rows or winners or [""]:
            path = Path("finished", name, inner)
            asked = {"pairs": "edges.csv"} if name == "links" else {"coverage": 0.8 if rows else None}
            predictions = zoo.predict(path, **asked).to_dict("list")
            case["models"][inner] = {"predictions": predictions, "scores": printed_by(f"eval {path}")}
        if name in SAVED:
            zoo.load(Path("finished", name)).save(f"{name}.safetensors")
        if updates:
            stop_after(updates, command)
            keep_as(f"stopped/{name}")
    for path in [*Path().rglob("events.*"), *Path().rglob(".lock"), *Path().rglob("report.html")]:
        path.unlink()
    Path("index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    torch.set_num_threads(1)
    archive = Path(sys.argv[1]).resolve().with_suffix("")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record(sys.argv[2:] or COMMANDS)
        shutil.make_archive(str(archive), "zip", scratch)
