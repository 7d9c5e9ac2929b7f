"""Scores `s2gcn` on real graphs without their bags of words, for each choice of its spectrum.

    python -m tests.benchmarks.spectra lastfm-asia,cora-ml nodes "" "model.rescale=none model.k=32"

The arguments are the graphs, the recipe, and then the settings of each row. The split is that of `node_problems`.
"""

import argparse
import json
import statistics
import tempfile

import numpy as np
import pandas as pd

import zoo
from zoo.cli.arguments import parse_sets
from zoo.utils.paths import data_folder


def read(name):
    if name == "lastfm-asia":
        nodes, edges = (pd.read_csv(data_folder() / name / f"lastfm_asia_{part}.csv") for part in ("target", "edges"))
        return (
            nodes,
            edges.set_axis(["source", "target"], axis=1),
            {"label": "target", "task": "", "metric": "accuracy"},
        )
    folder = data_folder() / "tables"
    (problem,) = (found for found in json.loads((folder / "problems.json").read_text()) if found["name"] == name)
    return *(pd.read_csv(folder / name / f"{part}.csv.gz") for part in ("nodes", "edges")), problem


def score(name, recipe, settings, seed, part):
    nodes, edges, problem = read(name)
    shares = np.random.default_rng(seed).permutation(len(nodes)) / len(nodes)
    nodes["split"] = np.select([shares < 0.6, shares < 0.8], ["train", "val"], "test")
    settings = settings | {"data.metric": problem["metric"], "data.directed": False}
    task = "regression" if problem["task"] == "regression" else "classification"
    with tempfile.TemporaryDirectory() as out:
        result = zoo.train(
            "s2gcn", (nodes, edges), label=problem["label"], task=task, recipe=recipe, settings=settings, out=out
        )
    return result["runs"][0][part]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1, help="of the split; the test scores are of split 0")
    parser.add_argument("--part", choices=["val", "test"], default="val")
    parser.add_argument("graphs")
    parser.add_argument("recipe")
    parser.add_argument("rows", nargs="+")
    given = parser.parse_args()
    for row in given.rows:
        scores = [
            score(name, given.recipe, parse_sets(row.split()), given.seed, given.part)
            for name in given.graphs.split(",")
        ]
        print(f"{row:70}", *(f"{found:.3f}" for found in scores), f"mean {statistics.fmean(scores):.3f}", flush=True)
