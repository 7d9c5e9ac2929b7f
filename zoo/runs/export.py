"""Writing a network as ONNX or as a torch.export program."""

import copy
import io
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.graph.packed import PackedGraphs
from zoo.models.flode.ode import FractionalODE
from zoo.nn.exportable import FlatModel, Inputs, dynamic_axes, flat_inputs
from zoo.nn.half_precision import cast
from zoo.nn.model import Model
from zoo.nn.model_calls import model_call
from zoo.nn.prepared.graph import PreparedGraph
from zoo.runs.predictors.loading import only_network
from zoo.utils.errors import ZooError, needing_extra
from zoo.utils.files import write_bytes

SUFFIXES = (".onnx", ".pt2")
# The export is traced on a graph of the first size, and checked on one of the second.
TRACED_NODES, CHECKED_NODES = 47, 83
# As a share of the largest output.
TOLERANCE = 1e-3

Run = Callable[[Inputs], Tensor]


def export(model: Any, path: str | Path) -> None:
    """Write a network as a program that needs no zoo to run, and takes one graph of any size.

    Before the file is written, its outputs are checked against the network's on a graph of another size than the one
    that it was traced on. `export_inputs` makes its inputs, and its one output is named ``scores``.

    Args:
        model: A module from `create_model` or `load_pretrained`, or a checkpoint that holds one network.
        path: The file to write: ``.onnx``, which needs the extra ``onnx``, or ``.pt2`` for ``torch.export.load``.
    """
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise ZooError(f"An export's name ends in {' or '.join(SUFFIXES)}, and {path.name} does not.")
    network = copy.deepcopy(_exportable(model)).cpu().float().eval().requires_grad_(False)
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        traced, checked = (_example(network, size) for size in (TRACED_NODES, CHECKED_NODES))
        write = _as_onnx if path.suffix.lower() == ".onnx" else _as_program
        inputs = flat_inputs(network, *traced)
        expected, other_inputs = network(*checked), flat_inputs(network, *checked)
        content, run = write(FlatModel(network, inputs), inputs)
        found = run(other_inputs)
    if found.shape != expected.shape or not (found - expected).abs().max() <= TOLERANCE * expected.abs().max():
        raise ZooError(
            "The export's outputs differ from the network's on a graph of another size, so nothing was written. A "
            "layer of your own may depend on the graph's size through len(), in place of .shape[0]."
        )
    write_bytes(path, content)


def export_inputs(model: Any, graph: Any, feat: Any = None, edge_features: Any = None) -> dict[str, np.ndarray]:
    """Make the arrays that an `export` takes for one graph: its features, normalised edges and decompositions.

    Args:
        model: The module that was exported.
        graph: One graph of DGL or PyG, an ``edge_index``, or for a model of molecules a SMILES.
        feat: The features of the nodes; by default ``ndata["feat"]``.
        edge_features: Those of the edges, if the model reads any; by default ``edata["feat"]``.

    Returns:
        NumPy arrays by the names of the export's inputs.
    """
    network = _exportable(model)
    if isinstance(graph, str):
        graph = _molecule(network, graph)
    feat, edge_features = (table if table is None else torch.as_tensor(table) for table in (feat, edge_features))
    call = model_call(network, graph, feat, edge_features, None, None)
    if len(call.graph.sizes) != 1 or call.graph.members is None:
        raise ZooError("An export takes one whole graph in each call. Split a batch with dgl.unbatch.")
    network._checked(call.graph, call.x, call.edge_features, was_prepared=False)
    inputs = flat_inputs(network, call.graph, call.x, call.edge_features)
    narrowed = () if network.signature.double else (torch.float64,)
    return {name: tensor.cpu().numpy() for name, tensor in cast(inputs, narrowed, torch.float32).items()}


def _exportable(model: Any) -> Model:
    network = model if isinstance(model, Model) else only_network(model, "An export").model
    signature, needs = network.signature, network.requirements()
    obstacles = {
        "has layers on DGL's kernels": needs.dgl,
        "attends over all pairs of nodes": needs.all_pairs,
        "ranks configurations": signature.config_dim,
        "scores links, edges or nodes in time": signature.row_dim,
        "reads several types of nodes": signature.slots,
        "reads known labels; train it with model.label_input=false": network.options.label_input,
    }
    for obstacle, is_present in obstacles.items():
        if is_present:
            raise ZooError(f"This network cannot be exported, as it {obstacle}.")
    return network


def _molecule(model: Model, smiles: str) -> Any:
    from zoo.datasets.molecules import VOCABULARIES, fault_of, users_molecule  # imports RDKit

    if model.signature.categories != VOCABULARIES["categories"]:
        raise ZooError("This model does not read a molecule alone, so it takes no SMILES.")
    arrays = users_molecule(smiles.strip(), canonical=True)
    if not arrays["read"].all():
        raise ZooError(f"The SMILES {smiles!r} {fault_of(smiles.strip())}.")
    graph = PackedGraphs.from_arrays(arrays, symmetric=True).to_dgl()
    graph.ndata["feat"], graph.edata["feat"] = (torch.tensor(arrays[name]) for name in ("node_values", "edge_values"))
    return graph


def _example(model: Model, size: int) -> tuple[PreparedGraph, Tensor, Tensor | None]:
    """Draw a path with a few shortcuts, whose lowest eigenvalues pass even a narrow window, and random features."""
    signature, nodes = model.signature, torch.arange(size)
    ends = torch.cat([torch.stack([nodes[:-1], nodes[1:]]), nodes[:-3:7] + torch.tensor([[0], [3]])], 1)
    is_symmetric = getattr(model.options, "solver", None) == "exact"
    ends = torch.cat([ends, ends.flip(0) if is_symmetric else ends.flip(0)[:, ::2]], 1)
    graph = PackedGraphs.single(size, *ends.numpy()).to_dgl()
    graph.ndata["marked"] = nodes == size - 1

    def features(rows: int, columns: int, categories: tuple[int, ...], encoder: Any) -> Tensor:
        numbers = torch.randn(rows, columns - len(categories))
        if encoder is not None and encoder.scaler.fits:  # in the units of the training data
            numbers = encoder.scaler.shift + numbers / encoder.scaler.factor.where(encoder.scaler.factor > 0, 1)
        return torch.column_stack([*(torch.randint(count, (rows,)) for count in categories), numbers])

    x = features(size, signature.in_dim, signature.categories, model.encoder.features)
    graph.edata["feat"] = features(
        graph.num_edges(), signature.edge_dim, signature.edge_categories, model.encoder.edges
    )
    return model.prepare(graph), x, graph.edata["feat"] if model.encoder.edges else None


def _traced(model: FlatModel, inputs: Inputs) -> torch.export.ExportedProgram:
    shapes = {
        name: {axis: torch.export.Dim.DYNAMIC for axis in dynamic_axes(name) if tensor.shape[axis] > 1}
        for name, tensor in inputs.items()
    }
    return torch.export.export(model, (), inputs, dynamic_shapes=shapes)


def _as_program(model: FlatModel, inputs: Inputs) -> tuple[bytes, Run]:
    content = io.BytesIO()
    torch.export.save(_traced(model, inputs), content)
    module = torch.export.load(io.BytesIO(content.getvalue())).module()
    return content.getvalue(), lambda given: module(**given)


def _as_onnx(model: FlatModel, inputs: Inputs) -> tuple[bytes, Run]:
    with needing_extra("onnx", "Exporting to ONNX"):
        import onnxruntime
        import onnxscript  # noqa: F401 (PyTorch's exporter needs it)

    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, FractionalODE):
                setattr(parent, name, child.in_real_numbers())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of packages that are absent
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            _traced(model, inputs), input_names=list(inputs), output_names=["scores"], dynamo=True, verbose=False
        )
    assert program is not None
    content = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])

    def run(given: Inputs) -> Tensor:
        return torch.from_numpy(session.run(None, {name: tensor.numpy() for name, tensor in given.items()})[0])

    return content, run
