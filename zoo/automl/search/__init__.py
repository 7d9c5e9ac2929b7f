"""Studies, which try models and settings: comparisons, sweeps and suites."""
