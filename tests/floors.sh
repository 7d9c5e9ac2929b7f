#!/usr/bin/env bash
# The tests, on Python 3.11 and the lowest version of each library that setup.cfg declares. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
python3 -m venv "$place/tools"
"$place/tools/bin/pip" install --quiet uv
"$place/tools/bin/uv" venv --quiet --python 3.11 "$place/venv"
"$place/tools/bin/uv" pip install --quiet --python "$place/venv" --resolution lowest-direct ".[dev]"
"$place/venv/bin/python" -m pytest "$@"
