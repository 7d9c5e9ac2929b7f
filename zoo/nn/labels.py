"""Known labels as an input of a network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.core.signature import Signature
from zoo.graph.spreading import spread_width
from zoo.nn.model_options import ModelOptions


def label_width(options: ModelOptions, signature: Signature) -> int:
    """Count the columns that `LabelFeatures` gives."""
    if not options.label_input:
        return 0
    own = 2 * signature.out_dim if signature.signed else signature.out_dim
    spread = signature.label_paths * spread_width(signature.out_dim, not signature.signed)
    return own + spread if options.label_hops else own


@dataclass(frozen=True, eq=False)
class LabelFeatures:
    """Turns the labels of the nodes that are shown into features of all nodes."""

    truth: np.ndarray
    """[nodes, outputs]: one-hot classes or standardised values, with NaN for none."""
    are_classes: bool
    walk: Any
    """The graph's `zoo.graph.spreading.LabelWalks`, if there are `hops`."""
    hops: int

    def __call__(self, is_shown: np.ndarray) -> Tensor:
        """Return [nodes, `label_width`]: each node's own label if it is shown, and then the spread ones."""
        truth = np.where(is_shown[:, None], self.truth, np.nan)
        columns = [np.nan_to_num(truth)]
        if not self.are_classes:
            columns.append(~np.isnan(truth))
        if self.hops:
            columns.append(self.walk.spread(truth, self.are_classes, self.hops))
        return torch.from_numpy(np.hstack(columns, dtype=np.float32))
