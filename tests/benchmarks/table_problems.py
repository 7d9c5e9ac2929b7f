"""Scores `zoo compare` on problems of several tables, through the command line on one core.

    python -m tests.benchmarks.table_problems FOLDER OUT --minutes 2

FOLDER has the folders acm, imdb and chinook. Each has a file TYPE.csv.gz for each type and TYPE_TYPE.csv.gz for each
relation, and perhaps features.npz for the labelled type. Each seed draws its own split.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from tests.benchmarks.node_problems import run_zoo

LABELS = {"acm": "paper.area", "imdb": "movie.genre", "chinook": "track.genre"}
DATES = {"chinook": ["--column=numeric=employee.hiredate", "--column=numeric=invoice.invoicedate"]}
NETWORKS = ("sage", "gine", "s2gcn", "gcn", "s2gat", "flode-heat")


def tables_in(folder):
    for path in sorted(folder.glob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        yield f"--edges={name.replace('_', ':')}={path}" if "_" in name else f"--nodes={name}={path}"
    if (folder / "features.npz").exists():
        yield f"--features={folder / 'features.npz'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="0,1,2", help="of the splits; develop on others")
    parser.add_argument("--part", choices=["val", "test"], default="test", help="the part whose scores are printed")
    parser.add_argument("--only", default=",".join(LABELS))
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    given, others = parser.parse_known_args()
    for name in given.only.split(","):
        scores = []
        for seed in given.seeds.split(","):
            out = given.out / f"{name}-{seed}"
            record = out / "measured.json"
            if not record.exists():
                flags = {"label": LABELS[name], "set": f"data.seed={seed}", "out": out / "run"}
                command = ["compare", *tables_in(given.folder / name), *DATES.get(name, ()), *others, "--json"]
                record.write_text(json.dumps(run_zoo(out, command, flags)))
            rows = json.loads(record.read_text())["rows"]
            network = next((row for row in rows if row["model"] in NETWORKS), {})
            alone = next(row for row in rows if row["model"] == "trees-without-edges")
            scores.append([row.get(f"{given.part}_mean") or np.nan for row in (rows[0], network, alone)])
            print(name, seed, rows[0]["model"], network.get("model"), np.round(scores[-1], 3), flush=True)
        print(f"{name}: chosen, best network, labelled table alone: {np.mean(scores, 0).round(3)}", flush=True)


if __name__ == "__main__":
    main()
