"""A user's files."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import zoo
from zoo.automl.predictors.inference import read_for_card
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.datasets.problem import encode
from zoo.runs.predictors.predictor import Query

FILES = ["--nodes=nodes.csv", "--edges=edges.csv"]
QUICK = ["--set=model.hidden=8", "--epochs=15"]
CHAINS = [("C" * length + end, name) for length in range(1, 16) for end, name in (("O", "alcohol"), ("N", "amine"))]


def tables(size=60, seed=0):
    """The role follows the age, and edges mostly join equal roles."""
    rng = np.random.default_rng(seed)
    old = np.arange(size) % 2 == 0
    nodes = pd.DataFrame(
        {
            "id": [f"user {number}" for number in range(size)],
            "age": (30 + 25 * old + rng.normal(size=size)).round(2),
            "city": rng.choice(["Köln", "Oslo", "Lima"], size),
            "role": np.where(old, "senior", "junior"),
        }
    )
    sources = rng.integers(size, size=2 * size)
    targets = (sources + rng.choice([2, 4, 6, 7], len(sources))) % size
    ids = nodes["id"].to_numpy()
    return nodes, pd.DataFrame({"source": ids[sources], "target": ids[targets], "weight": 0.5 + sources % 3})


def read_own(data, options):
    """Read data and encode it for its first split, with its rows and by default its edges as they are listed."""
    if options.directed is None:
        options = options.model_copy(update={"directed": True})
    with patch("zoo.datasets.custom.read.in_canonical_order", lambda problem: problem):
        return encode(read_problem(data, options))[1]


def encoder_of(data, **options):
    return encode(read_problem(data, CustomOptions.parse({"label": "role", **options})))[0]


def as_read_by(checkpoint, data=None, labelled=False):
    """Read and encode data as a stored model does."""
    predictor = zoo.load(checkpoint)
    return predictor.card.encode(read_for_card(predictor.card, data, Query(), "required" if labelled else "ignored"))


def load(label="role", **options):
    return read_own(zoo.Files("nodes.csv", "edges.csv"), CustomOptions.parse({"label": label, **options}))


def save(nodes, edges, **options):
    nodes.to_csv("nodes.csv", index=False, **options)
    edges.to_csv("edges.csv", index=False, **options)


def save_molecules(rows=CHAINS):
    Path("molecules.csv").write_text("smiles,kind\n" + "".join(f"{smiles},{kind}\n" for smiles, kind in rows))


def read(path):
    return pd.read_csv(path, dtype={"id": str, "prediction": str}, keep_default_na=False)


def run(command, *arguments, model="gcn", out="run", label="role"):
    return json.loads(
        command("run", f"--model={model}", *FILES, f"--label={label}", *QUICK, *arguments, f"--out={out}", "--json")
    )
