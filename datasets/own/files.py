"""The names of a user's files. This imports no PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError


@dataclass(frozen=True)
class Files:
    """Your own data in files. Give `nodes` and `edges`, or `smiles` alone, or `folder` alone.

    Args:
        nodes: A CSV file or a pandas table with a row for each node. Links and labels of edges can do without.
        edges: A CSV file or a pandas table with a row for each edge, or a Matrix Market file.
        smiles: A CSV file or a pandas table with a row for each molecule, or an SDF file.
        folder: A folder in the format of TUDataset.
        features: More features of the nodes, with a row for each row of `nodes`: an array, a sparse matrix, or a
            ``.npy`` or SciPy ``.npz`` file.
    """

    nodes: Any = None
    edges: Any = None
    smiles: Any = None
    folder: str | Path | None = None
    features: Any = None

    def __post_init__(self) -> None:
        if self.features is not None and self.nodes is None:
            raise ZooError("--features goes with --nodes and --edges, and has a row for each row of the nodes.")
        if set(self._sources()) - {"features"} not in ({"nodes", "edges"}, {"edges"}, {"smiles"}, {"folder"}):
            raise ZooError("Give --nodes and --edges together, or --smiles alone.")

    def given(self) -> dict[str, str]:
        """Return the paths by their roles, or none if a table came from Python."""
        sources = self._sources()
        on_disk = all(isinstance(source, str | Path) for source in sources.values())
        return {role: str(path) for role, path in sources.items()} if on_disk else {}

    def _sources(self) -> dict[str, Any]:
        return {role: source for role, source in vars(self).items() if source is not None}


class GraphTables(Files):
    """The tables that a graph object was turned into. Its edges are as its library means them."""


def named(data: Any) -> Any:
    """Take a path, or text that names no dataset but a folder, for a TU folder. Return other data as it is."""
    from zoo.datasets.catalog import list_datasets

    is_folder = isinstance(data, str) and data not in list_datasets() and any(Path(data).glob("*_A.txt"))
    return Files(folder=data) if is_folder or isinstance(data, Path) else data
