"""Times the reading of a wide CSV file and of a long Parquet file, each in a new process.

    python -m tests.benchmarks.reading FOLDER

Reading ends when the data is checked, split, sorted and encoded. Each node has two edges.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from tests.benchmarks.measure import peak
from zoo.datasets.custom.files import Files
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.utils.tables import write_table

SHAPES = {"wide.csv": (2000, 2000), "long.parquet": (1_000_000, 20)}


def write(path, rows, columns):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(rng.normal(size=(rows, columns - 3)).round(5)).add_prefix("x")
    nodes = nodes.assign(id=range(rows), region=rng.choice(list("abcdefgh"), rows), y=rng.choice(["no", "yes"], rows))
    write_table(path, [nodes])
    write_table(
        path.with_stem(f"{path.stem}-edges"), [pd.DataFrame({"source": nodes["id"], "target": rng.permutation(rows)})]
    )


def read(path):
    started = time.monotonic()
    read_problem(Files(path, path.with_stem(f"{path.stem}-edges")), CustomOptions(label=("y",)))
    print(f"{path.name}: {time.monotonic() - started:.1f} s, {peak(torch.device('cpu')) / 1e9:.2f} GB at the most")


if __name__ == "__main__":
    given = Path(sys.argv[1])
    if given.is_file():
        read(given)
    else:
        given.mkdir(parents=True, exist_ok=True)
        for name, shape in SHAPES.items():
            write(given / name, *shape)
            subprocess.run([sys.executable, "-m", "tests.benchmarks.reading", given / name], check=True)
