"""Settings of the reusable layers."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, StrictFloat, StrictInt, model_validator

from zoo.core.options import Count, Options, Positive, Share
from zoo.spectral.options import SpectrumOptions


class SpectralOptions(SpectrumOptions):
    gate: Literal["silu", "type", "none"] = "silu"
    """Before the transform: X ⊙ SiLU(G X), a learned vector per node type (the first categorical column), or none."""
    gate_ratio: Share = 1.0
    """Width of the gate's bottleneck, as a share of the channels; 1 means no bottleneck."""
    filter: Literal["gaussian", "attention"] = "gaussian"
    """The filter is linear in Gaussians of the eigenvalue, or in self-attention over the eigenvalues."""
    gaussians: Annotated[int, Field(ge=2)] = 50
    """Number of Gaussians, spread evenly up to the cutoff."""
    filters: Count | None = None
    """Distinct filters, shared among the channels in turn; none means one per channel."""
    filter_ratio: Share = 1.0
    """Width of the filter's bottleneck, as a share of the filters; 1 means no bottleneck."""
    zero_start: bool = False
    """Start the filter at 0, so that the layer starts as the identity."""
    cutoff: Positive | None = None
    """The frequency where the window closes, after rescaling."""
    window: Literal["tukey", "exp", "none", "tukey-periodic"] = "tukey"
    """Taper of the filter. tukey falls to 0 along a cosine, exp decays exponentially, and none leaves it alone.
    tukey-periodic reopens beyond twice the cutoff, as in the paper's code."""
    rescale: Literal["none", "acos", "nacos"] = "none"
    """acos replaces λ by arccos(1 − λ)/π, which spaces a path's eigenvalues evenly. nacos multiplies that by the
    number of nodes, so that graphs of any size have the same lowest frequencies."""
    spectral_norm: bool = False
    """Learned normalisation of each channel over the eigenpairs."""
    spectral_net: Literal["none", "lin", "silu", "silu_mix"] = "none"
    """A network on the coefficients that mixes channels and is indifferent to the eigenvectors' basis. lin is a
    linear map; silu gates each channel by its norm over the eigenpairs, and silu_mix by a linear map of those norms."""
    spectral_net_layers: Count = 1
    """Blocks of the spectral network."""

    @model_validator(mode="after")
    def _check_filter(self) -> Self:
        if isinstance(self.band, float) and self.rescale != "none":
            raise ValueError("rescale counts from an end of the spectrum: use band=lowest or highest, or rescale=none.")
        if self.filter == "attention" and (ignored := self.changed("gaussians", "filter_ratio")):
            raise ValueError(f"{ignored[0]} belongs to the Gaussian filter: leave it out, or set filter=gaussian.")
        return self

    def useful_below(self) -> float:
        """Eigenvalues from here on cannot reach the output: their window is 0, and no norm is taken before it."""
        closes = self.window == "tukey" and self.band == "lowest" and self.rescale == "none"
        separate = self.filter == "gaussian" and not self.spectral_norm and self.spectral_net in ("none", "lin")
        return self.cutoff if closes and separate and self.cutoff else math.inf


class ODEOptions(Options):
    rank: Annotated[StrictInt, Field(ge=0)] | Annotated[StrictFloat, Field(gt=0, le=1)] = 1.0
    """Singular values that get their exact power: an integer is a count, a float a share of the nodes. 0 needs no
    decomposition."""
    rest: bool = True
    """Below full rank, approximate the power of the other singular values by sparse products. False drops them."""
    degree: Annotated[int, Field(ge=0, le=16)] | None = None
    """Of the polynomial in LᵀL that approximates the rest, at 2 · degree + 1 products a step; none means 4 at rank 0,
    and else 0."""
    self_loops: bool = False
    """Give every node a self-loop."""
    solver: Literal["euler", "exact"] = "euler"
    """Explicit Euler steps, or the exact solution (undirected graphs)."""
    exponent: float = 1.0
    """The fractional exponent α at the start."""
    learn_exponent: bool = True
    """Whether α is trained."""
    step: float | None = None
    """The step size h at the start; none means 1, or 1/steps above 8 steps."""
    learn_step: bool = True
    """Whether h is trained."""
    mixing: Literal["diagonal", "symmetric", "full"] = "diagonal"
    """The channel-mixing matrix W has one weight per channel, or is a symmetric matrix, or any matrix."""
    shared: bool = True
    """All steps share α, h and W."""
    row_norm: bool = False
    """Scale each node's state to length 1 after every step but the last."""
    ode: bool = True
    """False is the ablation x ← −c · L^α x W, without the previous state."""

    @model_validator(mode="after")
    def _check_solver(self) -> Self:
        if self.solver == "exact" and (conflicts := self.changed("mixing", "row_norm", "ode")):
            raise ValueError(f"The exact solver needs the default of {conflicts[0]}; set solver=euler to change it.")
        if self.solver == "exact" and self.keeps_rest:
            raise ValueError("The exact solver needs all singular values. Set rank=1.0, solver=euler or rest=false.")
        if self.rank == 0 and not self.rest:
            raise ValueError("Rank 0 without the rest leaves no operator. Raise rank, or leave out rest=false.")
        if self.degree is not None and not self.keeps_rest:
            raise ValueError("degree is that of the rest, which needs a lower rank, such as rank=0.")
        return self

    @property
    def keeps_rest(self) -> bool:
        """Whether a step has sparse products."""
        is_full_rank = isinstance(self.rank, float) and self.rank == 1
        return self.rest and not is_full_rank

    @property
    def rest_degree(self) -> int:
        if self.degree is not None:
            return self.degree
        return 4 if self.rank == 0 else 0
