"""python -m tests.benchmarks.survey [small|large]...: the CPU time of every command and public function, once each.

The small inputs are London's wards (608 nodes) and FreeSolv (642 molecules). The large ones are German Twitch (9,498
nodes, 153,138 edges) and Lipophilicity (4,200 molecules). The commands share one cache, which starts
empty, and the functions another. Those run in one process, which has imported the package.
"""

import contextlib
import io
import os
import shlex
import subprocess
import sys
import tempfile
import time

import dgl
import pandas as pd
import psutil
import torch

import zoo
from zoo.utils.paths import data_folder

INPUTS = {
    "small": ("london-wards", "vote_share_2016", "SAMPL.csv", "expt"),
    "large": ("twitch-de", "mature", "Lipophilicity.csv", "exp"),
}
PEPTIDES = "s2gcn.peptides-func.fast"


def seconds_of(work):
    def now():
        used = psutil.Process().cpu_times()
        return time.process_time() + used.children_user + used.children_system

    started = now()
    with contextlib.redirect_stderr(io.StringIO()):
        work()
    return now() - started


def commands(nodes, edges, label, smiles, target, node):
    graph = f"--nodes {nodes} --edges {edges} --label {label}"
    return {
        "list": "list",
        "leaderboard": "leaderboard",
        "reproduce": "reproduce",
        "cache": "cache",
        "doctor": "doctor",
        "prepare": "prepare --model s2gcn",
        "run": f"run --model s2gcn {graph} --epochs 10 --out cli",
        "run, molecules": f"run --model s2gine --smiles {smiles} --label {target} --epochs 1",
        "sweep": f"sweep --model gcn {graph} --epochs 10 --trials 2 --jobs 1",
        "compare": f"compare {graph} --models label-propagation,gcn --set train.epochs=10 --trials 1 --jobs 1",
        "eval": "eval cli",
        "predict": "predict cli --out p.csv",
        "predict, molecules": f"predict {PEPTIDES} --smiles {smiles} --out p.csv",
        "explain": f"explain cli --id {node}",
        "export": f"export {PEPTIDES} --out m.onnx",
        "plot": "plot influence cli",
        "card": "card cli --out card",
    }


def functions(nodes, edges, label, smiles, target, node):
    files, short = zoo.Files(nodes, edges), {"train.epochs": 10}
    data, molecules = zoo.load_dataset(files, label=label), zoo.load_dataset(zoo.Files(smiles=smiles), label=target)
    graph, x = data.graph, data.x
    model = zoo.create_model("s2gcn", x.shape[1], 2, layers=2)
    of_molecules = zoo.load_pretrained(PEPTIDES)
    loader = dgl.dataloading.NeighborSampler([10, 10])

    def sampled_step():
        inputs, _, blocks = loader.sample(graph, torch.arange(512))
        model(blocks, x[inputs]).sum().backward()

    return {
        "load_dataset": lambda: zoo.load_dataset(files, label=label),
        "train": lambda: zoo.train("s2gcn", files, label=label, epochs=10, out="py"),
        "sweep": lambda: zoo.sweep("gcn", files, label=label, settings=short, trials=2, jobs=1, out="sweep"),
        "compare": lambda: zoo.compare(files, label=label, models=["gcn"], settings=short, trials=1, jobs=1, out="c"),
        "load, evaluate": lambda: zoo.load("py").evaluate(),
        "predict": lambda: zoo.predict("py"),
        "explain": lambda: zoo.explain("py", id=node),
        "plot": lambda: zoo.plot("spectrum", "py"),
        "save": lambda: zoo.save(model, "m.safetensors"),
        "eigenpairs": lambda: zoo.spectral.eigenpairs(graph, 32),
        "transform": lambda: model.transform(graph),
        "first call": lambda: model(graph, x),
        "second call": lambda: model(graph, x),
        "inference": lambda: model.inference(graph, x),
        "step on blocks": sampled_step,
        "export": lambda: zoo.export(model, "m.pt2"),
        "export_inputs": lambda: zoo.export_inputs(model, graph, x),
        "batches": lambda: list(zoo.batches(of_molecules, molecules)),
        "to_dgl": lambda: list(molecules.to_dgl(of_molecules.transform)),
        "check_model": lambda: zoo.check_model("gcn", hidden=8),
    }


def main(size):
    name, label, file, target = INPUTS[size]
    nodes, edges = (data_folder().resolve() / "tables" / name / f"{part}.csv.gz" for part in ("nodes", "edges"))
    smiles = data_folder().resolve() / "moleculenet" / file
    given = nodes, edges, label, smiles, target, pd.read_csv(nodes)["id"][0]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["ZOO_CACHE_DIR"] = f"{folder}/functions"
        for case, work in functions(*given).items():
            print(f"| {size} | `{case}` | {seconds_of(work):.2f} |", flush=True)
        os.environ["ZOO_CACHE_DIR"] = f"{folder}/commands"
        for case, line in commands(*given).items():
            words = [sys.executable, "-m", "zoo", *shlex.split(line)]
            seconds = seconds_of(lambda words=words: subprocess.run(words, check=True, capture_output=True))
            print(f"| {size} | `zoo {case}` | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    for size in sys.argv[1:] or INPUTS:
        main(size)
