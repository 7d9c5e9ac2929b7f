"""The work that is compared. Our side always goes through the classes that `zoo run` uses."""

import itertools
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import eigsh
from torch import nn

import zoo
from tests.benchmarks import s2gnn_peer
from tests.benchmarks.communities import PRODUCTS, write_products
from tests.benchmarks.flode_peer import PeerFlode
from tests.benchmarks.measure import Work
from tests.graphs import normalised_adjacency, randomise
from zoo.graph.packed import PackedGraphs
from zoo.recipes.settings import make_plan
from zoo.runs.experiment import Devices, Experiment
from zoo.spectral.eigen import decompose
from zoo.spectral.fractional import DatasetFactors, Factorisation
from zoo.spectral.options import SpectrumOptions
from zoo.spectral.per_graph import Placement
from zoo.trainers.loop import Trainer
from zoo.trainers.source import feed
from zoo.utils.paths import cache_folder

COMMUNITY_NODES = 100_000


def load(name, **options):
    if name != "ogbn-products":
        return zoo.load_dataset(name, **options)
    write_products(folder := cache_folder() / "benchmarks" / "communities", COMMUNITY_NODES / PRODUCTS.nodes)
    return zoo.load_dataset(name, data_dir=folder)


class Workload:
    """A recipe's model, with every weight off its starting value, and its source."""

    def __init__(self, recipe, device, precision):
        *names, overrides = recipe
        settings = make_plan(*names, {"train.epochs": 1000, "train.precision": precision} | overrides).settings
        self.data, self.options, self.device = load(names[1], **settings.data.model_dump()), settings.train, device
        experiment, self.split = Experiment(settings, self.data, Devices(device)), self.data.splits[0]
        torch.manual_seed(0)
        self.model = randomise(experiment.new_model(self.split, 0).cpu(), 0.01).to(device)
        self.source = experiment.source(self.model, self.split, 0)
        self._folder = tempfile.TemporaryDirectory()

    def trainer(self):
        """In a new folder, or it would resume the work that the last one saved."""
        return Trainer(self.model, self.source, Path(tempfile.mkdtemp(dir=self._folder.name)))

    def outputs(self, ids):
        return torch.cat([outputs for outputs, _ in self.source.predict(self.model.eval(), ids)])

    def batches(self):
        """The ids of the source's steps, in its order."""
        per_epoch, size = self.source.steps_per_epoch, self.options.batch_size
        return (self.source.share(self.split.train, size, *divmod(n, per_epoch))[0] for n in itertools.count())

    def peer_update(self, model):
        """The function that takes one step from outputs and targets."""
        options, kind = self.options, torch.optim.AdamW if self.options.optimizer == "adamw" else torch.optim.Adam
        optimizer = kind(model.parameters(), options.lr / 100, weight_decay=options.weight_decay)

        def update(outputs, targets):
            self.data.task.loss(outputs, targets, self.source.context.loss)[0].backward()
            if options.clip:
                nn.utils.clip_grad_norm_(model.parameters(), options.clip)
            optimizer.step()
            optimizer.zero_grad()

        return update


def our_step(recipe, device, precision):
    work = Workload(recipe, device, precision)
    ids = work.split.train if work.data.is_one_graph else next(work.batches())
    steps, update = feed(work.source, 0), work.trainer().update
    return Work(lambda: update(steps), work.outputs(ids))


def peer_step(recipe, device, precision, steps):
    work = Workload(recipe, device, "float32")
    data, peer = work.data, s2gnn_peer.PeerNetwork(work.model).to(device).eval()
    update = work.peer_update(peer)
    if data.is_one_graph:
        batch = s2gnn_peer.collate([s2gnn_peer.graph_data(work.model, data.batch([0]))], device)
        train = torch.from_numpy(work.split.train).to(device)
        return Work(lambda: update(peer.train()(batch)[train], batch.y[train]), peer(batch)[train].detach())
    batches = [
        [s2gnn_peer.graph_data(work.model, data.batch([index])) for index in ids]
        for ids in itertools.islice(work.batches(), steps)
    ]
    in_turn = itertools.cycle(batches)

    def step():
        batch = s2gnn_peer.collate(next(in_turn), device)
        update(peer.train()(batch), batch.y)

    return Work(step, peer(s2gnn_peer.collate(batches[0], device)).detach())


def our_epochs(recipe, device, precision, whole=True, epochs=1):
    """`whole` is all that a run does: validation, selection, logs and saving too."""
    work = Workload(recipe, device, precision)
    source = work.source
    source.context = replace(source.context, options=work.options.model_copy(update={"epochs": epochs}))

    def bare():
        trainer, steps = work.trainer(), feed(source, 0)
        for _ in range(epochs * source.steps_per_epoch):
            trainer.update(steps)

    def fit():
        if work.trainer().fit("Benchmark").history[-1]["epoch"] != epochs:
            raise ArithmeticError("The outputs stopped being finite.")

    return Work(fit if whole else bare, work.outputs(work.split.val[:400]), epochs)


def peer_flode_epochs(recipe, device, precision, epochs):
    work = Workload(recipe, device, "float32")
    data, split, ours = work.data, work.split, work.model
    peer, labels = PeerFlode(ours, data.graph.reverse()).to(device), data.y.to(device)
    features, update = ours.encoder.features.scaler(data.x.to(device)).to(torch.complex64), work.peer_update(peer)

    def run():
        for _ in range(epochs):
            update(peer(features)[split.train], labels[split.train])
            with torch.no_grad():
                (peer(features)[split.val].argmax(1) == labels[split.val]).float().mean().item()

    return Work(run, peer(features)[split.val[:400]].detach(), epochs)


def peer_sage_epoch(recipe, device, precision):
    work = Workload(recipe, device, "float32")
    data, ours, options = work.data, work.model, work.options
    layers = nn.ModuleList(dgl.nn.SAGEConv(ours.options.hidden, ours.options.hidden, "mean") for _ in ours.body.blocks)
    for layer, block in zip(layers, ours.body.blocks, strict=True):
        own = block.spatial.convolution
        layer.load_state_dict(
            {"fc_neigh.weight": own.weight, "fc_self.weight": own.own.weight, "fc_self.bias": own.bias}
        )
    encoder, head = s2gnn_peer.plain([ours.encoder.features.linear]), s2gnn_peer.plain(ours.head.layers)
    peer = nn.ModuleList([encoder, layers, head]).to(device).eval()
    features, labels, update = data.x.to(device), data.y.to(device), work.peer_update(peer)
    sampler, graph = dgl.dataloading.NeighborSampler(list(options.fanouts)), data.graph.formats("csc")
    seeds = torch.from_numpy(work.split.train)
    loader = dgl.dataloading.DataLoader(graph, seeds, sampler, batch_size=1024, shuffle=True, device=device)

    def forward(blocks, x):
        x = encoder(x)
        for layer, block in zip(layers, blocks, strict=True):
            message = nn.functional.gelu(layer(block, x))
            x = x[: len(message)] + nn.functional.dropout(message, ours.options.dropout, peer.training)
        return head(x)

    def epoch():
        peer.train()
        for inputs, outputs, blocks in loader:
            update(forward(blocks, features[inputs]), labels[outputs])

    with torch.no_grad():
        return Work(epoch, forward([graph.to(device)] * len(layers), features)[work.split.val[:400]])


def _undirected(name):
    graph = load(name).graph
    return dgl.add_edges(graph, *graph.edges()[::-1])


def our_decomposition(name, device, precision):
    run = partial(
        DatasetFactors,
        PackedGraphs.from_dgl(_undirected(name)),
        Factorisation("forward", False, 1.0),
        Placement(device),
    )
    return Work(run, run().batch(np.array([0])).values.abs())


def peer_decomposition(name, device, precision):
    """In double precision, like ours."""
    run = partial(torch.linalg.svd, torch.from_numpy(normalised_adjacency(_undirected(name))).to(device))
    values = run().S
    return Work(run, values[values > 1e-5])


def our_eigenpairs(name, device, precision):
    options = SpectrumOptions(k=100, whole_eigenspaces=False, largest_component=True)
    run = partial(decompose, load(name).graphs.matrix(), True, options, str(device))
    return Work(run, run().values)


def arpack_eigenpairs(name, device, precision):
    """Lanczos on I − L, to the residual that our block solver stops at."""
    matrix = load(name).graphs.matrix()
    labels = sparse.csgraph.connected_components(matrix)[1]
    kept = np.flatnonzero(labels == np.bincount(labels).argmax())
    matrix = matrix[kept][:, kept]

    def run():
        root = sparse.diags_array(matrix.sum(axis=1) ** -0.5)
        return eigsh(
            root @ matrix @ root, 100, which="LA", tol=1e-5, v0=np.random.default_rng(0).normal(size=len(kept))
        )

    return Work(run, 1 - run()[0][::-1])


class Case(NamedTuple):
    about: str
    ours: Any
    peer: Any
    repeats: int
    compares_outputs: bool = True
    counts_flops: bool = False
    is_long: bool = False
    """A run takes most of a minute, so none is spent on warming up or on memory."""


def _step_case(about, recipe, repeats):
    sides = partial(our_step, recipe), partial(peer_step, recipe, steps=repeats + 1)
    return Case(about, *sides, repeats, counts_flops=True)


def _eigenpairs_case(about, name, repeats):
    sides = partial(our_eigenpairs, name), partial(arpack_eigenpairs, name)
    return Case(f"100 eigenpairs, {about}", *sides, repeats, is_long=repeats == 1)


def _decomposition_case(name):
    sides = partial(our_decomposition, name), partial(peer_decomposition, name)
    return Case(f"FLODE decomposition, undirected {name}", *sides, repeats=3)


def _depth(steps):
    recipe = "flode-schrodinger", "chameleon", "undirected", {"model.layers": steps, "model.step": 1 / steps}
    return partial(our_epochs, recipe, epochs=20)


CHAMELEON = "flode-schrodinger", "chameleon", "directed", {}
PEPTIDES = "s2gcn", "peptides-func", "paper", {}
FEW = {"data.train_graphs": 400, "data.val_graphs": 1, "data.test_graphs": 1}
SAGE = "sage", "ogbn-products", "neighbor", {}
CASES = {
    "flode": Case(
        "FLODE epoch, directed chameleon",
        partial(our_epochs, CHAMELEON, epochs=100),
        partial(peer_flode_epochs, CHAMELEON, epochs=4),
        repeats=5,
        counts_flops=True,
    ),
    "flode-depth": Case("FLODE epoch, 256 steps against 2", _depth(256), _depth(2), 9, False),
    "svd-chameleon": _decomposition_case("chameleon"),
    "svd-cora": _decomposition_case("cora"),
    "peptides": _step_case("S²GCN step, 200 peptides", PEPTIDES, 11),
    "lr-cluster": _step_case("S²GCN step, 50 LR-CLUSTER graphs", ("s2gcn", "lr-cluster", "paper", FEW), 15),
    "recall": _step_case(
        "S²DirGCN step, 32 sequences",
        ("s2dirgcn", "associative-recall", "paper", FEW | {"train.batch_size": 32}),
        11,
    ),
    "tolokers": _step_case("S²GAT step, tolokers", ("s2gat", "tolokers", "small", {}), 5),
    "sage": Case(
        "SAGE epoch, neighbor-sampled", partial(our_epochs, SAGE, whole=False), partial(peer_sage_epoch, SAGE), 3
    ),
    "eigen-minesweeper": _eigenpairs_case("minesweeper", "minesweeper", 3),
    "eigen-tolokers": _eigenpairs_case("tolokers", "tolokers", 3),
    "eigen-communities": _eigenpairs_case("100,000 nodes", "ogbn-products", 1),
    "epoch": Case(
        "Peptides epoch, whole against bare steps",
        partial(our_epochs, PEPTIDES),
        partial(our_epochs, PEPTIDES, whole=False),
        repeats=3,
        is_long=True,
    ),
}
