"""What reading the training data has decided, so that new data is read in the same way."""

from zoo.core.options import Options
from zoo.datasets.own.times import Clock


class Reading(Options):
    """It travels in the checkpoint's encoder."""

    clock: Clock = Clock()
    emptied: tuple[str, ...] = ()
    """The relations whose edges are left out."""
