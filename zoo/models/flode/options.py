"""Settings of FLODE: the keys under ``model.``. It also has those of `zoo.nn.options.ModelOptions`."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictFloat, StrictInt, model_validator

from zoo.nn.options import ModelOptions
from zoo.utils.options import Count, Options, Rate


class ODEOptions(Options):
    rank: Annotated[StrictInt, Field(ge=0)] | Annotated[StrictFloat, Field(gt=0, le=1)] = 1.0
    """Singular values that get their exact power: an integer is a count, a float a share of the nodes. 0 needs no
    decomposition."""
    rest: bool = True
    """Below full rank, keep the residual operator, of the other singular values, by sparse products. False drops it."""
    learn_rest: bool = False
    """Beside some exact singular values, learn how much of the residual operator to keep, starting from none of it."""
    degree: Annotated[int, Field(ge=0, le=16)] | None = None
    """The degree of the polynomial in LᵀL that approximates the residual operator, at 2 · degree + 1 products a
    step; none means 4 at rank 0, and else 0."""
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
        if self.solver == "exact" and self.keeps_residual:
            raise ValueError("The exact solver needs all singular values. Set rank=1.0, solver=euler or rest=false.")
        if self.rank == 0 and not self.rest:
            raise ValueError("Rank 0 without the residual operator leaves none. Raise rank, or leave out rest=false.")
        if self.degree is not None and not self.keeps_residual:
            raise ValueError("degree is for the residual operator, which needs a lower rank, such as rank=0.")
        return self

    @property
    def is_full_rank(self) -> bool:
        return isinstance(self.rank, float) and self.rank == 1

    @property
    def keeps_residual(self) -> bool:
        """Whether a step has sparse products."""
        return self.rest and not self.is_full_rank

    @property
    def residual_degree(self) -> int:
        if self.degree is not None:
            return self.degree
        return 4 if self.rank == 0 else 0


class FlodeOptions(ODEOptions, ModelOptions):
    direction: Literal["forward", "reverse", "undirected", "sum"] = "forward"
    """A node aggregates its predecessors, its successors, both, or with A + Aᵀ."""
    learn_rest: bool = True
    """Beside some exact singular values, learn how much of the residual operator to keep, starting from none of it."""
    relations: bool = True
    """Where nodes have several types, take as many steps along the single relations before the ODE."""
    encoder_layers: Count = 1
    """Affine maps before the ODE."""
    decoder_layers: Count = 2
    """Affine maps after the ODE."""
    input_dropout: Rate = 0.0
    """Dropout rate on the numeric features."""
