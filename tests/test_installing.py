"""The package as users get it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "DGLBACKEND")}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, **options)


def test_a_clone_without_links_builds_whole_and_lets_dgl_come_first():
    for name in "zoo", "datasets", "trainers":
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("datasets", "trainers", "__pycache__"))
    for name in "setup.py", "setup.cfg", "README.md", "dgl_zoo.pth":
        shutil.copy(ROOT / name, name)
    for name in "datasets", "trainers":
        Path("zoo", name).write_text(f"../{name}")
    python("setup.py", "build_py", "--build-lib=built", check=True)
    wanted = {path.relative_to("zoo") for path in Path("zoo").rglob("*.*")}
    wanted |= {path for name in ("datasets", "trainers") for path in Path(name).rglob("*.*")}
    assert {path.relative_to("built/zoo") for path in Path("built/zoo").rglob("*.*")} == wanted
    code = "import site; site.addsitedir('built'); import dgl, zoo.trainers.options as o; print(o.__file__)"
    assert python("-c", code, check=True).stdout == f"{Path('trainers/options.py').resolve()}\n"


@pytest.mark.slow
def test_the_manual_runs_from_a_wheel_outside_the_checkout():
    left_out = shutil.ignore_patterns(".*", "build", "*.egg-info", "runs")
    shutil.copytree(
        ROOT, "clone", symlinks=True, ignore=lambda *listed: left_out(*listed) if listed[0] == str(ROOT) else ()
    )
    python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "./clone", check=True)
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target=outside", *Path().glob("*.whl"), check=True)
    for name in "tests", "docs", "README.md":
        shutil.move(Path("clone", name), "outside")
    assert "outside" in python("-c", "import zoo; print(zoo.__file__)", cwd="outside").stdout
    ended = python("-m", "pytest", "tests/test_docs.py", "-k", "example", cwd="outside")
    assert ended.returncode == 0, ended.stdout


def test_a_missing_dgl_gets_one_line_with_the_command():
    hidden = "import importlib.util as u; f = u.find_spec; u.find_spec = lambda n, *a: None if n == 'dgl' else f(n, *a)"
    ended = python("-c", f"{hidden}; from zoo.cli.app import main; main(['run', '--model=gcn'])", cwd=ROOT)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "python -m zoo install-dgl" in ended.stderr
