"""Scores the zoo's defaults on links and labels of edges, each through the command line on one core.

    python -m tests.benchmarks.link_problems --only usair,power --draws 5 FOLDER OUT compare --minutes 2
    python -m tests.benchmarks.link_problems --generate 200000 FOLDER OUT run --model boosted-trees

FOLDER is laid out as for `node_problems`. A problem of the kind ``links`` is split by the zoo itself, with one seed for
each draw. Its ``seal-roc-auc`` follows SEAL's protocol, which flatters, only to stand beside that paper's figures.
``--generate`` instead makes a graph of so many nodes in OUT, trains on it, and times ``--top 10``.
"""

import argparse
import json
import resource
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import spatial
from sklearn.metrics import roc_auc_score

import zoo
from tests.benchmarks.node_problems import run_zoo

SEALS_GRAPHS = ("usair", "ns", "yeast", "power", "router")


def generated(size):
    """Return ten edges for each node: most to some of its 30 nearest points in a cube, and some to hubs."""
    rng = np.random.default_rng(0)
    points = rng.random((size, 3))
    nearest = spatial.KDTree(points).query(points, 31)[1][:, 1:]
    hubs = (size * rng.random((size, 2)) ** 2).astype(np.int64)
    targets = np.hstack([rng.permuted(nearest, axis=1)[:, :10], hubs])
    pairs = np.unique(np.sort(np.column_stack([np.arange(size).repeat(12), targets.ravel()]), 1), axis=0)
    return pd.DataFrame(rng.permutation(pairs)[: 10 * size], columns=["source", "target"])


def time_generated(size, out, command):
    out.mkdir(parents=True, exist_ok=True)
    generated(size).to_csv(out / "edges.csv", index=False)
    trained = run_zoo(out, [*command, "--json"], {"task": "links", "edges": out / "edges.csv", "out": out / "run"})
    proposed = run_zoo(out, ["predict", str(out / "run")], {"top": 10, "out": out / "top.csv"})
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(trained["runs"][0]["scores"]["test"])
    print(f"training {trained['wall_seconds']:.0f} s, --top 10 {proposed['wall_seconds']:.0f} s, at most {peak:.1f} GB")


def seal_roc_auc(run, data, seed):
    """Score all test edges against as many pairs of any two nodes that no edge joins, as Zhang and Chen (2018) do."""
    nodes, edges = pd.read_csv(data / "nodes.csv.gz"), pd.read_csv(run / "split.csv")
    ends, is_tested = edges[["source", "target"]], edges["split"] == "test"
    linked = set(map(frozenset, ends.to_numpy()))
    drawn = np.random.default_rng(seed).choice(nodes["id"], (3 * is_tested.sum(), 2))
    others = [tuple(pair) for pair in drawn if pair[0] != pair[1] and frozenset(pair) not in linked][: is_tested.sum()]
    pairs = [*map(tuple, ends[is_tested].to_numpy()), *others]
    scores = zoo.predict(run, (nodes, ends[~is_tested]), pairs=pairs)["score"]
    return roc_auc_score(np.arange(len(pairs)) < is_tested.sum(), scores)


def measure(problem, data, out, seed, command):
    record = out / "measured.json"
    if not record.exists():
        flags = {"label": problem["label"]} if problem.get("label") else {"task": "links"}
        flags |= {"nodes": data / "nodes.csv.gz", "edges": data / "edges.csv.gz", "set": f"data.seed={seed}"}
        result = run_zoo(out, [*command, "--json"], flags | {"out": out / "run"})
        if problem["name"] in SEALS_GRAPHS:
            result["runs"][0]["scores"]["test"]["seal-roc-auc"] = seal_roc_auc(out / "run", data, seed)
        record.write_text(json.dumps(result))
    return json.loads(record.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", help="names of problems, with commas between them")
    parser.add_argument("--draws", type=int, default=1, help="the number of splits")
    parser.add_argument("--generate", type=int, metavar="NODES")
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if given.generate:
        time_generated(given.generate, given.out, given.command)
        return
    problems = json.loads((given.folder / "problems.json").read_text())
    names = given.only.split(",") if given.only else [own["name"] for own in problems if own["kind"] == "links"]
    rows = []
    for seed in range(given.draws):
        for problem in (problem for problem in problems if problem["name"] in names):
            name = problem["name"]
            result = measure(problem, given.folder / name, given.out / name / str(seed), seed, given.command)
            rows.append({"name": name, **result["runs"][0]["scores"]["test"], "seconds": result["wall_seconds"]})
            print(seed, result.get("chosen", ""), rows[-1], flush=True)
    means = pd.DataFrame(rows).groupby("name").mean()
    print(pd.concat([means, means.mean().to_frame("mean").T]).round(4).to_string())


if __name__ == "__main__":
    main()
