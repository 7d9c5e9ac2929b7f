"""python -m tests.benchmarks.in_dgl loop|latency

loop trains S²GCN on LastFM Asia in DGL's own loop, beside ``zoo run --mode neighbor`` with the same settings.
latency times the peptide model on single molecules in ONNX Runtime and in PyTorch.
"""

import statistics
import sys
import tempfile
import time
import warnings

import dgl
import numpy as np
import pandas as pd
import torch

import zoo
from zoo.utils.paths import data_folder

MODEL = {"layers": 2, "hidden": 64, "k": 64}
EPOCHS, BATCH, FANOUT, RATE, SEEDS = 20, 512, 10, 0.01, (0, 1, 2)


def lastfm():
    folder = data_folder(None) / "lastfm-asia"
    ends = torch.tensor(pd.read_csv(folder / "lastfm_asia_edges.csv").to_numpy().T)
    graph = dgl.to_bidirected(dgl.graph(tuple(ends)))
    generator = torch.Generator().manual_seed(0)
    graph.ndata["feat"] = torch.randn(graph.num_nodes(), 16, generator=generator)  # the graph has no features
    graph.ndata["label"] = torch.tensor(pd.read_csv(folder / "lastfm_asia_target.csv")["target"].to_numpy())
    draws = torch.rand(graph.num_nodes(), generator=generator)
    graph.ndata.update(train_mask=draws < 0.6, val_mask=(draws >= 0.6) & (draws < 0.8), test_mask=draws >= 0.8)
    return graph


def in_dgls_loop(graph, name, seed, has_control_variates=True):
    torch.manual_seed(seed), dgl.seed(seed)
    feat, label = graph.ndata["feat"], graph.ndata["label"]
    options = {key: value for key, value in MODEL.items() if key != "k" or name == "s2gcn"}
    model = zoo.create_model(name, feat.shape[1], int(label.max()) + 1, **options)
    graph = model.transform(graph)
    sampler, train = dgl.dataloading.NeighborSampler([FANOUT] * 2), graph.ndata["train_mask"].nonzero().flatten()
    loader = dgl.dataloading.DataLoader(graph, train, sampler, batch_size=BATCH, shuffle=True)
    optimizer, history = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0), []
    for epoch in range(EPOCHS + 1):
        with torch.no_grad():
            is_right = (model.inference if has_control_variates else model)(graph, feat).argmax(1) == label
        history.append([float(is_right[graph.ndata[f"{part}_mask"]].float().mean()) for part in ("val", "test")])
        for inputs, seeds, blocks in loader if epoch < EPOCHS else ():
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(blocks, feat[inputs]), label[seeds]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
    return max(history, key=lambda scores: scores[0])[1]


def in_the_trainer(seed):
    train = {
        "lr": RATE,
        "batch_size": BATCH,
        "fanouts": [FANOUT],
        "schedule": "constant",
        "warmup": 0,
        "weight_decay": 0,
    }
    torch.manual_seed(seed)
    model = zoo.create_model("s2gcn", 16, 18, **MODEL)
    with tempfile.TemporaryDirectory() as out:
        settings = {f"train.{key}": value for key, value in train.items()}
        return zoo.train(model, lastfm(), mode="neighbor", epochs=EPOCHS, settings=settings, seeds=[seed], out=out)[
            "test_mean"
        ]


def loop():
    rows = {
        "zoo run --mode neighbor": in_the_trainer,
        "DGL's loop, with inference": lambda seed: in_dgls_loop(lastfm(), "s2gcn", seed),
        "DGL's loop, without inference": lambda seed: in_dgls_loop(lastfm(), "s2gcn", seed, False),
        "DGL's loop, gcn": lambda seed: in_dgls_loop(lastfm(), "gcn", seed),
    }
    for name, fit in rows.items():
        scores = list(map(fit, SEEDS))
        print(f"{name}: {np.mean(scores):.3f} ± {np.std(scores, ddof=1):.3f}", flush=True)


def latency():
    import onnxruntime

    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = zoo.load_pretrained("s2gcn.peptides-func.fast")
    with tempfile.TemporaryDirectory() as folder:
        zoo.export(model, f"{folder}/model.onnx")
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    data, times, error = zoo.load_dataset("peptides-func"), {"inputs": [], "ONNX Runtime": [], "PyTorch": []}, 0

    def timed(name, work, *arguments):
        start = time.process_time()
        found = work(*arguments)
        times[name].append(time.process_time() - start)
        return found

    for index in data.splits[0].test[:200]:
        graph = data[index][0]
        inputs = timed("inputs", zoo.export_inputs, model, graph)
        (found,) = timed("ONNX Runtime", session.run, None, inputs)
        with torch.no_grad():
            expected = timed("PyTorch", model, model.prepare(graph), graph.ndata["feat"], graph.edata["feat"])
        error = max(error, np.abs(found - expected.numpy()).max())
    print(
        {name: f"{1000 * statistics.median(seconds):.2f} ms" for name, seconds in times.items()}, f"error {error:.0e}"
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Dataloader CPU affinity")
    {"loop": loop, "latency": latency}[sys.argv[1]]()
