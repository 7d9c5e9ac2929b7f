"""Scores the zoo's defaults on a folder of node problems, each through the command line.

    python -m tests.benchmarks.node_problems FOLDER OUT compare --minutes 2
    python -m tests.benchmarks.node_problems FOLDER OUT run --model s2gcn

FOLDER has ``problems.json``, a list of records with ``name``, ``kind``, ``label``, ``task`` and ``metric``. Each one
of the kind ``nodes`` has a folder of its name, with ``nodes.csv.gz``, ``edges.csv.gz`` and perhaps ``features.npz``.
With u a seeded permutation of the rows divided by their number, a row trains if u < 0.6, validates if u < 0.8, and is
else tested. Finished problems in OUT are not run again.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def with_split(source, target, seed):
    nodes = pd.read_csv(source, dtype=str, keep_default_na=False)
    shares = np.random.default_rng(seed).permutation(len(nodes)) / len(nodes)
    nodes["split"] = np.select([shares < 0.6, shares < 0.8], ["train", "val"], "test")
    nodes.to_csv(target, index=False)


def measure(problem, data, out, seed, command, cores):
    out.mkdir(parents=True, exist_ok=True)
    with_split(data / "nodes.csv.gz", out / "nodes.csv", seed)
    flags = {
        "nodes": out / "nodes.csv",
        "edges": data / "edges.csv.gz",
        "label": problem["label"],
        "task": "regression" if problem["task"] == "regression" else "classification",
        "set": f"data.metric={problem['metric']}",
        "out": out / "run",
    }
    if (data / "features.npz").exists():
        flags["features"] = data / "features.npz"
    return run_zoo(out, [*command, "--json"], flags, cores)


def run_zoo(out, command, flags, cores=1):
    """Return the JSON that a command prints, and its seconds. Its log and its cache go to `out`."""
    out.mkdir(parents=True, exist_ok=True)
    arguments = [sys.executable, "-m", "zoo", *command, *(f"--{flag}={value}" for flag, value in flags.items())]
    environment = os.environ | {"OMP_NUM_THREADS": str(cores), "ZOO_CACHE_DIR": str(out / "cache")}
    started = time.monotonic()
    with (out / "log.txt").open("a") as log:
        printed = subprocess.run(arguments, env=environment, stdout=subprocess.PIPE, stderr=log, check=True).stdout
    return json.loads(printed or "{}") | {"wall_seconds": time.monotonic() - started}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="of the split; develop on others than 0")
    parser.add_argument("--part", choices=["val", "test"], default="test", help="the part whose scores are printed")
    parser.add_argument("--cores", type=int, default=1, help="that each command may use")
    parser.add_argument("--only", help="names of problems, with commas between them")
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    problems = [
        problem for problem in json.loads((given.folder / "problems.json").read_text()) if problem["kind"] == "nodes"
    ]
    if given.only:
        problems = [problem for problem in problems if problem["name"] in given.only.split(",")]
    else:  # an average precision has another scale than the other metrics
        problems = [problem for problem in problems if problem["metric"] != "ap"]
    scores = []
    for problem in problems:
        name = problem["name"]
        record = given.out / name / "measured.json"
        if not record.exists():
            found = measure(problem, given.folder / name, given.out / name, given.seed, given.command, given.cores)
            record.write_text(json.dumps(found))
        result = json.loads(record.read_text())
        scores.append(result["runs"][0][given.part])
        chosen = result["rows"][0]["note"] or result["chosen"] if "rows" in result else ""
        print(f"{name:20} {problem['metric']:9} {scores[-1]:.3f} {result['wall_seconds']:4.0f} s  {chosen}", flush=True)
    print(f"{'mean':30} {np.mean(scores):.4f}")


if __name__ == "__main__":
    main()
