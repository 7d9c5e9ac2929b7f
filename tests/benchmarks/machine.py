"""python -m tests.benchmarks.machine: the whole command `zoo compare` on a generated graph, with its peak memory."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import typer

CLASSES, COLUMNS, EDGES_PER_NODE, COMMUNITY_NODES = 5, 16, 10, 500


def measured(command):
    """Seconds, and the peak of the memory of the process and its children in MB, with shared pages counted once."""
    started, process, peak = time.perf_counter(), psutil.Popen(command, stdout=-3, stderr=-3), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children(True)]))
        with suppress(psutil.TimeoutExpired):
            process.wait(1)
            break
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return f"{time.perf_counter() - started:.1f} s, {peak / 1e6:,.0f} MB"


def write_graph(folder, size):
    """Most nodes of a community share a class, and half of the edges stay inside it. The features tell little."""
    rng = np.random.default_rng(0)
    usual = rng.integers(CLASSES, size=size // COMMUNITY_NODES).repeat(COMMUNITY_NODES)
    classes = np.where(rng.random(size) < 0.7, usual, rng.integers(CLASSES, size=size))
    features = rng.normal(size=(size, COLUMNS)) + 0.3 * rng.normal(size=(CLASSES, COLUMNS))[classes]
    sources = rng.integers(size, size=EDGES_PER_NODE * size)
    inside = sources - sources % COMMUNITY_NODES + rng.integers(COMMUNITY_NODES, size=len(sources))
    targets = np.where(rng.random(len(sources)) < 0.5, inside, rng.integers(size, size=len(sources)))
    ids = rng.permutation(size)
    nodes = pd.DataFrame(features.round(3)).add_prefix("x").assign(id=ids, kind=np.array(list("abcde"))[classes])
    nodes.sort_values("id").to_csv(folder / "nodes.csv", index=False)
    pd.DataFrame({"source": ids[sources], "target": ids[targets]}).to_csv(folder / "edges.csv", index=False)


def main(folder: Path, nodes: int = 200_000, minutes: float = 5):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "edges.csv").exists():
        write_graph(folder, nodes)
    flags = [f"--{name}={folder / name}.csv" for name in ("nodes", "edges")] + [f"--out={folder / 'run'}"]
    print(measured([sys.executable, "-m", "zoo", "compare", *flags, "--label=kind", f"--minutes={minutes}"]))
    for row in json.loads((folder / "run/result.json").read_text())["rows"]:
        print(*(row[key] for key in ("model", "status", "test_mean", "seconds", "note", "settings")), sep=" | ")


if __name__ == "__main__":
    typer.run(main)
