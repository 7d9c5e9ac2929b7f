"""Settings of the trainer: the keys under ``train.``."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PlainSerializer, model_validator

from zoo.utils.options import Count, Natural, NonNegative, Options, Positive, Rate
from zoo.utils.paths import without_secrets

Mode = Literal["auto", "full", "batch", "neighbor", "partition"]


def _count_or_all(fanout: int) -> int:
    if fanout < 1 and fanout != -1:
        raise ValueError("A fan-out is at least 1, or -1 for all neighbours")
    return fanout


class TrainOptions(Options):
    mode: Mode = "auto"
    """What a step trains on; auto is full for one graph and batch for a collection."""
    epochs: Count = 200
    """Passes over the training set, at most."""
    epoch_steps: Count | None = None
    """End each epoch after so many steps, and so before it has seen the whole training set."""
    optimizer: Literal["adam", "adamw", "soap"] = "adamw"
    """Adam adds the weight decay to the gradient; AdamW applies it to the weights. SOAP is AdamW in the eigenbasis of
    each matrix's gradient covariance: a step costs more, and often far fewer are needed."""
    lr: Positive = 3e-3
    """The learning rate at its peak."""
    weight_decay: NonNegative = 0.0
    """Weight decay, on all parameters."""
    average: Rate | None = None
    """The decay, per update, of a moving average of the weights. The average is validated and kept in their place."""
    schedule: Literal["cosine", "constant", "trapezoid", "plateau"] = "cosine"
    """The rate after the warm-up. cosine falls to 0 with every update, and trapezoid falls linearly over the second
    half of the run. plateau halves after 20 flat epochs."""
    warmup: NonNegative = 5.0
    """Epochs of linear warm-up; at most half of the run."""
    clip: Positive | None = 1.0
    """Limit of the gradient's global 2-norm."""
    accumulate: Count = 1
    """Steps whose gradients are averaged for one update."""
    patience: Count | None = None
    """Stop after this many epochs without a better validation score."""
    eval_every: Count = 1
    """Epochs between validations. The last epoch is always validated."""
    select: Literal["metric", "loss", "metric-then-loss"] = "metric"
    """The validation figure that picks the best epoch. Of equals the first is kept, unless the loss breaks ties."""
    loss: Literal["auto", "ce", "weighted-ce", "log-ce", "bce", "l1", "mse", "hinge"] = "auto"
    """auto takes the dataset's own. ce is cross-entropy; weighted-ce favours the classes that are rare in a batch,
    and log-ce takes its logarithm, which tempers large errors. bce is for yes-or-no labels, l1 and mse are the
    absolute and the squared error, and hinge ranks pairs of configurations."""
    batch_size: Count | None = None
    """Graphs or seed nodes per step and rank; none means 32 graphs or 1,024 nodes."""
    fanouts: Annotated[tuple[Annotated[int, AfterValidator(_count_or_all)], ...], Field(min_length=1)] = (10,)
    """Neighbours sampled per node: one number, or one per layer from the input on. -1 takes all."""
    parts: Count | None = None
    """Steps per epoch in partition mode; none means one per 160,000 nodes, and at least 4."""
    partitioner: Literal["metis", "random"] = "metis"
    """Each epoch draws new partitions: from METIS clusters, which cut few edges, or from single nodes."""
    estimator: Literal["remembered", "rescaled"] = "remembered"
    """A sampled step's sums over all nodes: each epoch's exact ones, corrected from the nodes in hand; or, as in the
    S²GNN paper, the sums over those nodes alone, with the eigenvectors scaled to length 1 on them."""
    exact_passes: Natural = 16
    """The least number of full-graph passes in a run that refresh the control variates; every epoch makes one. Each
    also gives batch normalisation the statistics of all nodes. 0 keeps its running means, and adds no pass."""
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    """The precision of the activations. Weights, the head and the loss stay in float32. auto trains in bfloat16 where
    the hardware has it, and always tests and predicts in float32."""
    init_from: Annotated[str, PlainSerializer(without_secrets)] | None = None
    """A checkpoint whose weights start the run, wherever they fit."""
    freeze_body: bool = False
    """Train only the encoder, the head, and what the checkpoint does not supply."""
    score_train: bool = False
    """Also score the best checkpoint on the training set."""
    workers: Natural = 0
    """Processes that assemble steps while the device computes. They do not change the result."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.freeze_body and self.init_from is None:
            raise ValueError("Only a trained body can be frozen: give --init-from CHECKPOINT.")
        return self
