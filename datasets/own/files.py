"""The names of a user's files. This imports no PyTorch."""

from dataclasses import asdict, dataclass
from pathlib import Path

from zoo.core.errors import ZooError


@dataclass(frozen=True)
class Files:
    """Your own data in CSV files: `nodes` and `edges`, or `smiles`."""

    nodes: str | Path | None = None
    edges: str | Path | None = None
    smiles: str | Path | None = None

    def __post_init__(self) -> None:
        if set(self.given()) not in ({"nodes", "edges"}, {"smiles"}):
            raise ZooError("Give --nodes and --edges together, or --smiles alone.")

    def given(self) -> dict[str, str]:
        return {role: str(path) for role, path in asdict(self).items() if path is not None}
