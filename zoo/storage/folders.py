"""Where raw data and derived files live."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def data_folder(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("ZOO_DATA_DIR") or user_cache_path("dgl-zoo") / "data").expanduser()


def cache_folder() -> Path:
    return Path(os.environ.get("ZOO_CACHE_DIR") or user_cache_path("dgl-zoo") / "cache").expanduser()


def is_offline() -> bool:
    return os.environ.get("ZOO_OFFLINE", "0").lower() not in ("", "0", "false", "no")
