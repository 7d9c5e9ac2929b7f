"""The picture of an explanation: a molecule with its atoms coloured, or the nodes that matter most."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from zoo.report.explanations import Explanation
from zoo.report.figures import BLUE, GREY, ORANGE, STYLE
from zoo.utils.console import counted, printable

SHOWN_ROWS = 15


def draw_explanation(explanation: Explanation) -> Figure:
    table = explanation.table
    with mpl.rc_context(STYLE):
        figure = Figure((10, 5))
        main, side = figure.subplots(1, 2, width_ratios=(5, 2) if explanation.molecule else (1, 1))
        if explanation.molecule is None:
            _bars(main, _with_distances(explanation), "the nodes that matter most")
        else:
            _molecule(figure, main, explanation)
        _bars(side, table[table["kind"] == "column"].head(SHOWN_ROWS), "columns")
        figure.suptitle(printable(explanation.title))
    return figure


def _with_distances(explanation: Explanation) -> pd.DataFrame:
    nodes = explanation.table[explanation.table["kind"] == "node"].head(SHOWN_ROWS)
    if explanation.hops is None:
        return nodes
    hops = pd.Series(explanation.hops, explanation.names)[nodes["name"]]
    distances = [counted(int(count), "hop") if np.isfinite(count) else "no path" for count in hops]
    return nodes.assign(name=[f"{name} ({far})" for name, far in zip(nodes["name"], distances, strict=True)])


def _bars(axes: Axes, rows: pd.DataFrame, title: str) -> None:
    positions = np.arange(len(rows))
    axes.barh(positions, rows["attribution"], color=np.where(rows["attribution"] > 0, ORANGE, BLUE))
    axes.set_yticks(positions, [printable(name)[:40] for name in rows["name"]])
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set(title=title, xlabel="attribution", ylim=(max(len(rows), 5) - 0.5, -0.5))


def _molecule(figure: Figure, axes: Axes, explanation: Explanation) -> None:
    from rdkit.Chem import rdDepictor

    molecule = explanation.molecule
    rdDepictor.Compute2DCoords(molecule)
    points = molecule.GetConformer().GetPositions()[:, :2]
    for bond in molecule.GetBonds():
        ends = points[[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]]
        axes.plot(*ends.T, color=GREY, linewidth=bond.GetBondTypeAsDouble() ** 1.5, zorder=1)
    # A bond is 1.5 long. In points, an atom takes about two thirds of that.
    diameter = min(24, 330 / np.max(np.ptp(points, axis=0) * (1, 1.3) + 3))
    colours: dict[str, Any] = {"c": explanation.of_nodes, "cmap": "RdBu_r", "norm": CenteredNorm(), "edgecolors": GREY}
    atoms = axes.scatter(points[:, 0], points[:, 1], diameter**2, linewidths=0.4, zorder=2, **colours)
    for atom, (across, up) in zip(molecule.GetAtoms(), points, strict=True):
        if atom.GetSymbol() != "C":
            axes.text(across, up, atom.GetSymbol(), ha="center", va="center_baseline", size=0.65 * diameter)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()
    figure.colorbar(atoms, ax=axes, shrink=0.6, label="attribution", location="left")
