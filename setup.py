"""What setup.cfg cannot say: the packages that lie beside zoo/, and the file that Python reads at its start."""

import shutil
import subprocess
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

# zoo/datasets and zoo/trainers are links to these, which a clone without symbolic links has as plain files.
BESIDE = ("datasets", "trainers")


class BuildWithHook(build_py):
    def run(self):
        super().run()
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file("dgl_zoo.pth", str(Path(folder, "dgl_zoo.pth")))
        if not self.editable_mode and Path(".git").exists() and shutil.which("git"):  # results record the commit
            found = subprocess.run(["git", "describe", "--always", "--dirty", "--exclude=*"], capture_output=True)
            Path(folder, "zoo", "commit.txt").write_bytes(found.stdout)


data = ["zoo.pretrained", "zoo.report.results", "zoo.report.templates"]
inside = ["zoo", *data, *(f"zoo.{name}" for name in find_packages("zoo"))]
beside = [f"zoo.{top}{name}" for top in BESIDE for name in ["", *(f".{name}" for name in find_packages(top))]]
setup(
    packages=sorted({*inside, *beside}),
    package_dir={"zoo": "zoo", **{f"zoo.{top}": top for top in BESIDE}},
    cmdclass={"build_py": BuildWithHook},
)
