"""python -m tests.benchmarks.screening: the whole command `zoo predict` on a library of molecules, beside Chemprop."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Annotated

import pandas as pd
import typer

import zoo
from tests.benchmarks.machine import measured
from zoo.datasets.molecules import canonical_molecule
from zoo.utils.paths import data_folder

# About the 318,000 parameters of Chemprop's default model.
NETWORK = {"model.hidden": 168, "model.layers": 3}


def main(
    counts: Annotated[list[int], typer.Argument(help="Sizes of the library, which repeats MoleculeNet's HIV set.")],
    chemprop: Annotated[str | None, typer.Option(help="Its command, from an environment of its own.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="A model to screen with, in place of the s2gine.")] = None,
):
    smiles = pd.read_csv(data_folder() / "moleculenet/HIV.csv")["smiles"]
    smiles = smiles[[canonical_molecule(text) is not None for text in smiles]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pd.read_csv(data_folder() / "moleculenet/SAMPL.csv")[["smiles", "expt"]].to_csv(
            training := folder / "t.csv", index=False
        )
        result = zoo.train(
            "s2gine", zoo.Files(smiles=training), label="expt", settings=NETWORK, epochs=1, out=folder / "ours"
        )
        commands = [
            [
                sys.executable,
                "-m",
                "zoo",
                "predict",
                checkpoint or folder / "ours",
                "--out",
                folder / "p.csv",
                "--smiles",
            ]
        ]
        if chemprop:
            training_flags = ["-i", training, "-o", folder / "peer", "--epochs", "3"]
            subprocess.run([chemprop, "train", *training_flags], check=True, capture_output=True)
            commands.append([chemprop, "predict", "--model-paths", folder / "peer", "-o", folder / "q.csv", "-i"])
        model, times = zoo.load_pretrained(folder / "ours"), []
        for text in smiles[:200]:
            started = time.perf_counter()
            zoo.predict(model, [text])
            times.append(time.perf_counter() - started)
        print(f"{result['parameters']:,} parameters; one more molecule takes {1e3 * median(times):.1f} ms")
        for count in counts:
            pd.concat([smiles] * (1 + count // len(smiles)))[:count].to_csv(
                library := folder / "library.csv", index=False
            )
            print(f"| {count:,} | {' | '.join(measured([*command, library]) for command in commands)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
