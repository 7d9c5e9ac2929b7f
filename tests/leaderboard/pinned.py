"""python -m tests.leaderboard.pinned FILE.json stores what each shipped checkpoint gives for one small graph."""

import json
import sys
from pathlib import Path

import dgl
import numpy as np
import torch

import zoo

SIZE = 12


def outputs_of(name):
    """Return its first 12 outputs. The graph is a directed path with three shortcuts, and no input is random."""
    model = zoo.load_pretrained(name)
    signature = model.signature
    graph = dgl.graph(([*range(SIZE - 1), 0, 2, 9], [*range(1, SIZE), 5, 8, 3]))
    graph.ndata["marked"] = torch.arange(SIZE) == SIZE - 1

    def features(rows, width, categories):
        steps = np.arange(rows)[:, None] * 7 + np.arange(width) * 3
        values = np.where(steps % 5 == 0, 1.0, 0.0)
        values[:, : len(categories)] = steps[:, : len(categories)] % np.array(categories, int)
        return torch.tensor(values, dtype=torch.float32)

    edges = features(graph.num_edges(), signature.edge_dim, signature.edge_categories) if signature.edge_dim else None
    return model(graph, features(SIZE, signature.in_dim, signature.categories), edges).flatten()[:12].tolist()


if __name__ == "__main__":
    lines = [
        f"{json.dumps(name)}: {json.dumps([float(f'{x:.7g}') for x in outputs_of(name)])}"
        for name in zoo.list_pretrained()
    ]
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
