"""From a request to its folder. One that the first release began goes on with the settings that were implied then."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.experiment.folder import SETTINGS_FILE, differences
from zoo.experiment.request import Request
from zoo.experiment.runner import digest_of, load_for, run_plan
from zoo.storage.files import read_json
from zoo.storage.formats import implied_settings


def as_begun(
    request: Request,
    out: Path | None,
    data_dir: Path | None,
    file: str = SETTINGS_FILE,
    prefix: str = "",
    fits: Callable[[dict[str, Any]], bool] = lambda stored: True,
) -> tuple[Request, Path | None]:
    """The request and the folder to go on with. Without `out`, the default folders are searched for this experiment."""
    for folder in [out] if out else sorted(Path("runs").glob(f"{prefix}{request.model}-*-{'[0-9a-f]' * 8}")):
        with suppress(ZooError, KeyError):
            stored = read_json(folder / file, "run folder")
            if stored["model"] != request.model or not (implied := implied_settings(stored)) or not fits(stored):
                continue
            earlier = replace(request, overrides=implied | dict(request.overrides))
            plan = earlier.plan()
            digest = stored["data_digest"] and digest_of(plan, earlier.own_data or load_for(plan, data_dir))
            if not differences(stored, plan, digest):
                return earlier, folder
    return request, out


def run_request(request: Request, device: str, out: Path | None, data_dir: Path | None) -> tuple[dict[str, Any], Path]:
    """Train or resume. Returns the result and its folder."""
    request, out = as_begun(request, out, data_dir)
    plan = request.plan()
    request.introduce()
    return run_plan(plan, device, out, data_dir, request.own_data)
