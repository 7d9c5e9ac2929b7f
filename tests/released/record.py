"""python -m tests.released.record FILE.zip stores what this release computes, for later ones to be held to.

For each case there is a run that was stopped halfway, the weights that it ends with, and their predictions.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import dgl
import numpy as np
import torch

import zoo
from tests.runs import MODES, SMALL, data_for, supports
from zoo.trainers.loop import Trainer

VARIANTS = {
    "additive": ("s2gcn", "neighbor", {"composition": "additive", "pe": "cat", "pe_dim": 2, "rwse_dim": 2, "k": 4}),
    "attention": ("s2dirgcn", "batch", {"filter": "attention", "spectral_net": "silu_mix", "spectral_readout": True}),
    "external": ("s2gcn", "metis", {"spatial": "dgl.nn.GATv2Conv", "spatial_options": {"num_heads": 2}}),
    "scaled": ("s2gat", "random", {"degree_scaling": True, "skip": True, "attention_dropout": 0.2}),
    "bare": ("gcn", "neighbor", {"encoder": False, "head_layers": 0, "input_dropout": 0.2, "label_input": True}),
    "spectral-only": ("s2gcn", "random", {"spatial": "none", "spectral_norm": True, "input_layers": 1}),
    "gcn-norm": ("dirgcn", "metis", {"dir_norm": "gcn", "dir_join": "mean", "node_dropout": 0.2, "squash": True}),
    "row-norm": ("flode-schrodinger", "full", {"row_norm": True, "encoder_layers": 2, "input_dropout": 0.2}),
}


def cases():
    for model in zoo.list_models():
        for mode in ("full", "batch", "neighbor", "metis"):
            if supports(model, mode):
                yield f"{model}.{mode}", model, mode, {}
    for name, (model, mode, options) in VARIANTS.items():
        yield name, model, mode, {f"model.{key}": value for key, value in options.items()}


def save_data(path, mode):
    items = data_for(mode) if mode == "batch" else [(data_for(mode), 0)]
    batch = dgl.batch([graph for graph, _ in items])
    arrays = {"sizes": batch.batch_num_nodes(), "counts": batch.batch_num_edges(), "ends": torch.stack(batch.edges())}
    if mode == "batch":
        arrays["edge_feat"] = torch.randn(batch.num_edges(), 2, generator=torch.Generator().manual_seed(0))
    np.savez(path, **arrays, **batch.ndata, graph_labels=[label for _, label in items])


def load_data(path):
    with np.load(path) as file:
        arrays = {name: torch.from_numpy(file[name]) for name in file}
    batch = dgl.graph(tuple(arrays.pop("ends")))
    batch.set_batch_num_nodes(arrays.pop("sizes"))
    batch.set_batch_num_edges(arrays.pop("counts"))
    labels = arrays.pop("graph_labels").tolist()
    if "edge_feat" in arrays:
        batch.edata["feat"] = arrays.pop("edge_feat")
    batch.ndata.update(arrays)
    return batch if len(labels) == 1 else list(zip(dgl.unbatch(batch), labels, strict=True))


def record(folder):
    update, index = Trainer.update, {}

    def stopping(self, steps):
        taken = update(self, steps)
        if self.state.position.steps == 2 * self._source.steps_per_epoch + 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return taken

    for name, model, mode, changes in cases():
        save_data(folder / (file := "graphs.npz" if mode == "batch" else "graph.npz"), mode)
        settings = SMALL | MODES[mode] | {"model.dropout": 0.25, "train.epochs": 4, "train.select": "loss"} | changes
        data, arguments = load_data(folder / file), {"recipe": "plain", "settings": settings, "device": "cpu"}
        with tempfile.TemporaryDirectory() as unbroken:
            zoo.train(model, data, out=unbroken, **arguments)
            shutil.copy(Path(unbroken, "split0-seed0/model.safetensors"), folder / f"{name}.safetensors")
        try:
            with patch.object(Trainer, "update", stopping):
                zoo.train(model, data, out=folder / name, **arguments)
        except KeyboardInterrupt:
            shares = zoo.predict(folder / f"{name}.safetensors", data, device="cpu")["p_1"].round(7)
            index[name] = {"model": model, "data": file, "settings": settings, "p_1": shares.tolist()}
    for path in [*folder.rglob("events.*"), *folder.rglob(".lock")]:
        path.unlink()
    (folder / "index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", scratch)
