"""Which part of which spectrum to compute."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from zoo.utils.options import Count, NonNegative, Options, Probability

Solver = Literal["auto", "dense", "shift-invert", "block"]


class SpectrumOptions(Options):
    k: Count = 32
    """Eigenpairs per graph, at most."""
    q: Annotated[float, Field(ge=0, le=0.25)] = 0.0
    """Potential of the magnetic Laplacian; 0 ignores direction. Choose it below 1 / (nodes of the largest graph)."""
    laplacian: Literal["sym", "rw"] = "sym"
    """Symmetric or random-walk normalisation."""
    regularisation: NonNegative = 0.0
    """τ: add τ times its component's mean degree to each degree (Zhang and Rohe 2018). That keeps the lowest
    eigenvectors of social and citation graphs off small dangling trees. Eigenvalues then count from the lowest."""
    band: Literal["lowest", "highest"] | Annotated[float, Field(gt=0, lt=2)] = "lowest"
    """Keep the lowest k eigenvalues, the highest k, or the k nearest this number."""
    largest_component: bool = False
    """Decompose the largest connected component alone."""
    smallest_component: Probability = 0.0
    """Leave out the components with less than this share of the largest one's nodes, as each takes an eigenpair."""
    whole_eigenspaces: bool = True
    """Drop a repeated eigenvalue that the first k would cut through, so that the nodes' order cannot matter."""
    solver: Solver = "auto"
    """The eigensolver; auto picks one per component."""
    tolerance: Annotated[float, Field(ge=1e-6, le=0.1)] = 1e-5
    """The residual ‖L v − λ v‖ at which the block solver, for large graphs, stops."""

    @model_validator(mode="after")
    def _check_band(self) -> Self:
        if self.regularisation and self.band != "lowest":
            raise ValueError("regularisation is for the lowest band. Set it to 0, or leave out band.")
        return self

    @property
    def centre(self) -> float:
        """The eigenvalue that the band is centred on."""
        return self.band if isinstance(self.band, float) else {"lowest": 0.0, "highest": 2.0}[self.band]

    def spectrum_options(self) -> "SpectrumOptions":
        """Return these options alone, out of a larger group."""
        return SpectrumOptions(**{key: getattr(self, key) for key in SpectrumOptions.model_fields})
