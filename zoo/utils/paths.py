"""Where data, caches and results live, and how their addresses are shown."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_cache_path

SETTINGS_FILE = "settings.json"
RESULT_FILE = "result.json"
SPLIT_FILE = "split.csv"

# In the subfolder of each split and seed.
RUN_FILE = "run.json"
HISTORY_ENDING = "-history.json"
CHECKPOINT_FILE = "model.safetensors"
STATE_FILE = "state.safetensors"

SWEEP_FILE = "sweep.json"
RECIPE_FILE = "best.toml"

COMPARISON_FILE = "comparison.json"
REPORT_FILE = "report.html"
LATEX_FILE = "table.tex"


def data_folder(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("ZOO_DATA_DIR") or user_cache_path("dgl-zoo") / "data").expanduser()


def cache_folder() -> Path:
    return Path(os.environ.get("ZOO_CACHE_DIR") or user_cache_path("dgl-zoo") / "cache").expanduser()


def is_offline() -> bool:
    return os.environ.get("ZOO_OFFLINE", "0").lower() not in ("", "0", "false", "no")


def without_secrets(name: str) -> str:
    """Leave out a URL's password and its query, which may hold a token. Any other name stays as it is."""
    if not name.lower().startswith(("http://", "https://")):
        return name
    parts = urlsplit(name)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
