"""python -m tests.benchmarks [CASE]...: dgl-zoo and a peer in turn, on the same work."""

import multiprocessing
import statistics
import sys
import time
from typing import Annotated

import numpy as np
import typer

from tests.benchmarks.cases import CASES
from tests.benchmarks.measure import product_rate, serve
from zoo.runs.provenance import hardware, versions
from zoo.utils.devices import choose_device, dgl_reaches
from zoo.utils.errors import unknown
from zoo.utils.memory import keep_freed_memory

AGREEMENT = {"float32": 1e-3, "bfloat16": 5e-2}


class Side:
    def __init__(self, build, device, precision):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, build, device, precision))
        self._process.start()
        theirs.close()
        self.outputs = self._pipe.recv()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pipe.send(None)
        self._process.join()

    def ask(self, request):
        time.sleep(0.2)  # the other side's threads spin for a moment before they sleep
        self._pipe.send(request)
        return self._pipe.recv()


def compare(case, device, precision, rate):
    with Side(case.ours, device, precision) as ours, Side(case.peer, device, precision) as peer:
        gap = np.abs(ours.outputs - peer.outputs).max() / np.abs(peer.outputs).max()
        if case.compares_outputs and not gap < AGREEMENT[precision]:
            sys.exit(f"{case.about}: the outputs differ by {gap:.1e} of the largest.")
        rounds = [(ours.ask("time"), peer.ask("time")) for _ in range(case.repeats + (not case.is_long))]
        own, other = map(statistics.median, zip(*rounds[-case.repeats :], strict=True))
        peaks = "" if case.is_long else " / ".join(f"{side.ask('peak') / 1e6:,.0f}" for side in (ours, peer))
        flops = ours.ask("flops") if case.counts_flops else 0
    return [
        case.about,
        f"{own * 1e3:,.1f}",
        f"{other * 1e3:,.1f}",
        f"{other / own:.2f}×",
        peaks,
        f"{flops / rate / own:.0%}" if flops else "",
        f"{gap:.0e}" if case.compares_outputs else "",
    ]


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(CASES)}; all by default.")] = None,
    device: str = "cpu",
    precision: Annotated[str, typer.Option(help="bfloat16 applies to our side alone.")] = "float32",
):
    """Print a Markdown table of median times. Memory is the peak of one run above what a side holds at rest."""
    keep_freed_memory()
    for name in names or ():
        if name not in CASES:
            sys.exit(str(unknown("case", name, CASES)))
    chosen = choose_device(device)
    rate = product_rate(chosen)
    print(f"{hardware(chosen)}\n{versions()}\n{precision}; a large float32 product runs at {rate / 1e9:,.0f} GFLOP/s\n")
    print("| Work | Ours, ms | Peer, ms | Ratio | Peak MB, ours / peer | Of the product rate | Outputs differ |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in names or CASES:
        if name == "sage" and not dgl_reaches(chosen):
            print(f"{name}: skipped, as its peer needs a CUDA build of DGL.", file=sys.stderr)
        else:
            print(f"| {' | '.join(compare(CASES[name], device, precision, rate))} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
