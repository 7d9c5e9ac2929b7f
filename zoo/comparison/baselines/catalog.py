"""The baselines by name, the cheapest first."""

from zoo.comparison.baselines.base import Baseline, Constant
from zoo.comparison.baselines.kernel import FingerprintKernel
from zoo.comparison.baselines.propagation import LabelPropagation
from zoo.comparison.baselines.trees import Trees

BASELINES: dict[str, type[Baseline]] = {
    "constant": Constant,
    "label-propagation": LabelPropagation,
    "fingerprint-kernel": FingerprintKernel,
    "trees": Trees,
}
CORRECTED, ENSEMBLE = "correct-and-smooth", "ensemble"
