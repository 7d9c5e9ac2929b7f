"""Speed and memory beside peers. Importing zoo first makes DGL importable."""

import zoo  # noqa: F401
