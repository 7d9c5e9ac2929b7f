"""The AutoML layer: comparisons, sweeps, baselines and ensembles. The core imports none of it."""
