"""python -m tests.released.record_outputs FILE.json stores what the largest checkpoints give for a few inputs."""

import json
import sys
from pathlib import Path

import zoo

MOLECULES = ["NCC(=O)NCC(=O)O", "CC(C)C[C@H](N)C(=O)N[C@@H](Cc1ccc(O)cc1)C(=O)NCC(=O)O", "CC(=O)Oc1ccccc1C(=O)O"]
ONE_EACH = {f"data.{part}_graphs": 1 for part in ("train", "val", "test")}
NAMES = ("s2gcn.peptides-func", "s2gine.molecules", "s2dirgcn.associative-recall.30k")


def outputs_of(name):
    """Return the checkpoint's first 30 probabilities or values, for three inputs."""
    if "recall" in name:
        table = zoo.predict(name, settings=ONE_EACH, device="cpu").filter(like="p_")
    else:
        table = zoo.predict(name, MOLECULES, device="cpu").drop(columns="id")
    return table.select_dtypes("float").iloc[:3, :30].to_numpy().tolist()


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps({name: outputs_of(name) for name in NAMES}) + "\n")
