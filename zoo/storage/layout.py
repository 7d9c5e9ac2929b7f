"""The names of the files in the folders of runs, sweeps and comparisons."""

SETTINGS_FILE = "settings.json"
RESULT_FILE = "result.json"
SPLIT_FILE = "split.csv"

# In the subfolder of each split and seed.
RUN_FILE = "run.json"
CHECKPOINT_FILE = "model.safetensors"
STATE_FILE = "state.safetensors"

SWEEP_FILE = "sweep.json"
RECIPE_FILE = "best.toml"

COMPARISON_FILE = "comparison.json"
REPORT_FILE = "report.html"
CALIBRATION_FILE = "calibration.safetensors"
LATEX_FILE = "table.tex"
