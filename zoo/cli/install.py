"""zoo install-dgl"""

import importlib.util
import shlex
import subprocess
import sys
import sysconfig

from zoo.core.errors import ZooError

RELEASE, LAST_PYTHON = "dgl>=2.1,<2.3", "3.12"


def install_dgl() -> None:
    """Add DGL on Python 3.13 and later: its own wheel for 3.12, which works there through ctypes."""
    if importlib.util.find_spec("dgl") is not None:
        print("DGL is installed already.")
        return
    options = ["--no-deps", "--python-version", LAST_PYTHON, "--only-binary", ":all:"]
    options += ["--target", sysconfig.get_path("platlib"), RELEASE]
    # An environment that uv has made has no pip.
    installer = [sys.executable, "-m", "pip"] if importlib.util.find_spec("pip") else ["uv", "pip"]
    try:
        subprocess.run([*installer, "install", *options], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ZooError(
            f"DGL could not be installed. This failed: {shlex.join([*installer, 'install', *options])}"
        ) from error
