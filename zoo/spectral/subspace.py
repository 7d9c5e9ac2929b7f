"""The block eigensolver for large graphs: Chebyshev-filtered subspace iteration, on the CPU or a GPU.

A block holds every copy of a repeated eigenvalue at once, and its work is sparse times dense products.
"""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.graph.kernels.dense import linear
from zoo.graph.kernels.modes import full_precision
from zoo.graph.kernels.sparse import CSR
from zoo.graph.matrices import with_data
from zoo.spectral.laplacian import Laplacian
from zoo.spectral.options import SpectrumOptions
from zoo.utils.console import Progress, note
from zoo.utils.deadline import check_deadline
from zoo.utils.devices import free_on
from zoo.utils.errors import ZooError
from zoo.utils.memory import gigabytes, require_memory

Product = Callable[[Tensor], Tensor]

RESIDUAL = 1e-5
MOST_PRODUCTS = 20_000
# A solution that will take longer is announced.
LONG_SECONDS = 20
ROWS_PER_CHUNK = 8192
BLOCKS_IN_MEMORY = 6
# The block of a graph up to this size fits in the cache in any order.
CACHED_NODES = 30_000
# Below this spread of the wanted eigenvalues, single precision cannot tell them apart.
CROWDED = 1e-3


def product_with(matrix: sparse.csr_array, device: str) -> Product:
    """x ↦ matrix · x on `device`, in the precision of x."""
    prepared: dict[torch.dtype, list[CSR]] = {}

    def product(x: Tensor) -> Tensor:
        real = torch.view_as_real(x) if x.is_complex() else x
        if real.dtype not in prepared:
            parts = (matrix.data.real, matrix.data.imag) if x.is_complex() else (matrix.data,)
            dtype = np.float32 if real.dtype == torch.float32 else np.float64
            prepared[real.dtype] = [CSR.of(with_data(matrix, np.ascontiguousarray(p, dtype))).to(device) for p in parts]
        products = [rows.times(real) for rows in prepared[real.dtype]]
        if not x.is_complex():
            return products[0]
        return torch.view_as_complex(products[0]).add_(torch.view_as_complex(products[1]), alpha=1j)

    return product


def laplacian_pairs(
    laplacian: Laplacian, count: int, options: SpectrumOptions, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` eigenpairs nearest the band's centre."""
    coupling, positions = laplacian.coupling(), np.arange(len(laplacian))
    if len(laplacian) > CACHED_NODES:
        _check_memory(len(laplacian), count, laplacian.angles is not None, device, "model.k")
        order = _by_community(laplacian.links, device)
        positions, coupling = np.argsort(order), coupling[order]
        coupling.indices = positions.astype(coupling.indices.dtype)[coupling.indices]
    values, vectors = _pairs_near(coupling, count, options.centre, device, options.tolerance)
    if options.centre == 0 and laplacian.angles is None and not laplacian.added_degree:
        values[0] = 0  # a connected graph's, known exactly
    return values, vectors[positions]


def _by_community(links: sparse.csr_array, device: str) -> np.ndarray:
    """Return an order in which neighbours are close, so that a product finds most of its rows in the processor's cache.

    Noise that has diffused for a few steps is alike inside a community, and so are its largest channels.
    """
    times = product_with(links, device)
    noise = torch.randn(links.shape[0], 32, generator=torch.Generator().manual_seed(0)).to(device)
    degrees = times(torch.ones_like(noise[:, :1]))
    for _ in range(4):
        noise = times(noise).div_(degrees)
    return np.lexsort(noise.sub_(noise.mean(0)).topk(3).indices.cpu().numpy().T[::-1])


def _pairs_near(
    coupling: sparse.csr_array, count: int, centre: float, device: str, residual: float
) -> tuple[np.ndarray, np.ndarray]:
    times, size, is_complex = product_with(coupling, device), coupling.shape[0], np.iscomplexobj(coupling.data)

    def folded(x: Tensor) -> Tensor:
        """−(L − centre)², whose largest eigenvalues belong to the pairs nearest the centre."""
        once = times(x).sub_(x, alpha=1 - centre)
        return times(once).sub_(once, alpha=1 - centre).neg_()

    if centre in (0, 2):
        sign = 1 - centre
        product = times if centre == 0 else lambda x: times(x).neg_()
        values, vectors = largest_pairs(product, size, count, (-1, 1), is_complex, device, "model.k", residual)
        return 1 - sign * values, vectors
    floor = -(max(centre, 2 - centre) ** 2)
    folded_values, basis = largest_pairs(folded, size, count, (floor, 0), is_complex, device, "model.k", residual)
    # The last folded eigenspace may be cut short, and then mixes pairs from both sides of the centre. It only ever
    # marks where the band ends, so it keeps its distance and the others are rotated into eigenvectors of L.
    distances = np.sqrt(np.abs(folded_values))
    inner = distances < distances[-1] * (1 - 1e-5)
    couplings, rotation = np.linalg.eigh(basis[:, inner].conj().T @ (coupling @ basis[:, inner]))
    basis[:, inner] = basis[:, inner] @ rotation
    outer = centre + distances[~inner] * (1 if centre <= 1 else -1)
    return np.concatenate([1 - couplings, outer]), basis


def largest_pairs(
    product: Product,
    size: int,
    count: int,
    span: tuple[float, float],
    is_complex: bool,
    device: str,
    setting: str,
    residual: float = RESIDUAL,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest eigenpairs, descending, of a Hermitian operator whose spectrum lies in `span`."""
    width, needed = _width(size, count), _check_memory(size, count, is_complex, device, setting)
    if needed > 1e8:
        note(f"Solving for {count:,} vectors on {size:,} nodes takes about {gigabytes(needed)} on {device}.")
    generator = torch.Generator().manual_seed(0)
    block = torch.randn(size, width, dtype=torch.complex64 if is_complex else torch.float32, generator=generator).to(
        device
    )
    floor, ceiling = span
    products, digits, started, foretold = 0, 0, time.monotonic(), LONG_SECONDS / 3
    with full_precision(block.device), Progress("Eigenpairs, digits", round(-math.log10(residual))) as progress:
        while products < MOST_PRODUCTS:
            values, block, image = _rayleigh_ritz(product, block)
            residuals = _residuals(values.to(block.dtype), block, image)
            worst = float(residuals[:count].max())
            top, last_wanted, edge = (float(values[index]) for index in (0, count - 1, -1))
            spread = ceiling - last_wanted
            tolerance = min(residual, max(100 * residual * spread, 1e-10))
            if worst <= tolerance:
                return _polished(product, block[:, :count].contiguous())
            if 10 * spread < CROWDED or (spread < CROWDED and worst < RESIDUAL):
                block, image = _doubled(block), _doubled(image)
            # Damp all that lies below the block; the margin keeps a gap where one eigenvalue fills the block's end.
            edge = min(edge, last_wanted - max(worst, 1e-3 * spread))
            edge = max(edge, floor + 1e-3 * (ceiling - floor))
            left = math.log(worst / tolerance) / _rate(floor, edge, last_wanted)
            seconds = min(left, MOST_PRODUCTS) * (time.monotonic() - started) / (products + 1)
            if products and seconds > 3 * foretold:
                foretold = seconds
                note(_crowding(values[:count].cpu().numpy(), seconds, setting))
            degree = _degree(floor, edge, last_wanted, top + float(residuals[0]), worst / tolerance)
            block = _filtered(product, block, image, degree, floor, edge, ceiling)
            del image
            products += degree
            reached = max(digits, int(-math.log10(worst)))
            progress.advance(reached - digits, f"residual {worst:.0e} after {products} products")
            digits = reached
    raise ZooError(
        f"The block eigensolver did not converge: its residual is {worst:.0e} after {products:,} products. "
        f"Change {setting}; for a long, thin graph's Laplacian, set model.solver=shift-invert."
    )


def _width(size: int, count: int) -> int:
    return min(size, 16 * math.ceil((count + max(15, count // 4)) / 16))


def _check_memory(size: int, count: int, is_complex: bool, device: str, setting: str) -> int:
    """Refuse blocks that do not fit in memory, and return their bytes."""
    per_column = BLOCKS_IN_MEMORY * size * (8 if is_complex else 4)
    needed, free = per_column * _width(size, count), free_on(torch.device(device))
    work = f"Solving for {count:,} vectors on {size:,} nodes"
    require_memory(needed, work, f"Lower {setting} to about {max(1, int(0.75 * free / per_column) - 32):,}.", free)
    return needed


def _doubled(x: Tensor) -> Tensor:
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def _inner(a: Tensor, b: Tensor) -> Tensor:
    """aᴴb, summed over chunks in double precision."""
    chunks = zip(a.split(ROWS_PER_CHUNK), b.split(ROWS_PER_CHUNK), strict=True)
    return torch.stack([_doubled(left).mH @ _doubled(right) for left, right in chunks]).sum(0)


def _residuals(values: Tensor, block: Tensor, image: Tensor) -> Tensor:
    chunks = zip(block.split(ROWS_PER_CHUNK), image.split(ROWS_PER_CHUNK), strict=True)
    return torch.stack([(mapped - rows * values).abs().square().sum(0) for rows, mapped in chunks]).sum(0).sqrt()


def _ritz_rotation(block: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
    """Return the descending Ritz values of the block's span, and the matrix that turns the block into their vectors."""
    gram = _inner(block, block)
    scale = gram.diagonal().real.rsqrt()
    weights, axes = torch.linalg.eigh(gram * scale[:, None] * scale)
    whitening = scale[:, None] * axes * weights.clamp_min(1e-14).rsqrt()
    values, rotation = torch.linalg.eigh(whitening.mH @ _inner(block, image) @ whitening)
    return values.flip(0), (whitening @ rotation).flip(1)


def _rayleigh_ritz(product: Product, block: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    image = product(block)
    values, rotation = _ritz_rotation(block, image)
    rotation = rotation.to(block.dtype)
    return values, linear(block, rotation.T), linear(image, rotation.T)


def _polished(product: Product, block: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Project once more in double precision, which makes repeated eigenvalues agree to many digits."""
    values, vectors, _ = _rayleigh_ritz(product, _doubled(block))
    return values.cpu().numpy(), vectors.cpu().numpy()


def _rate(floor: float, edge: float, value: float) -> float:
    """Return the log of the factor by which a product amplifies the pair at `value` over those in [floor, edge]."""
    return math.acosh(max((2 * value - edge - floor) / (edge - floor), 1 + 1e-12))


def _crowding(values: np.ndarray, seconds: float, setting: str) -> str:
    """Return the time left, and a lower count that stops at a gap in the descending `values`, if they have one."""
    gaps = -np.diff(values)[1:]  # the first pair always stands apart
    remedy = f"No gap among them marks a smaller {setting}, but halving it saves about half."
    if len(gaps) > 2 and gaps.max() > 10 * np.median(gaps) and gaps.argmax() + 2 < len(values) / 2:
        remedy = f"The first {gaps.argmax() + 2} stand apart, so a {setting} below that is much faster."
    return (
        f"The eigenvalues lie close together, so this will take about {seconds / 60:.1f} more minutes, once. {remedy}"
    )


def _degree(floor: float, edge: float, last_wanted: float, top: float, reduction: float) -> int:
    """Choose a degree that is enough for the reduction left, and at which the top pair does not swamp the block."""
    enough = math.log(4 * reduction) / _rate(floor, edge, last_wanted)
    return max(2, math.ceil(min(enough, math.log(1e4) / _rate(floor, edge, top), 200)))


def _filtered(
    product: Product, block: Tensor, image: Tensor, degree: int, floor: float, edge: float, ceiling: float
) -> Tensor:
    """Return the Chebyshev polynomial that is small on [floor, edge], scaled to 1 at the ceiling.

    Overwrites its inputs.
    """
    middle, radius = (edge + floor) / 2, (edge - floor) / 2
    first = ratio = radius / (ceiling - middle)
    previous, current = block, image.sub_(block, alpha=middle).mul_(first / radius)
    for _ in range(degree - 1):
        check_deadline()
        following = 1 / (2 / first - ratio)
        gain = 2 * following / radius
        previous.mul_(-ratio * following).add_(product(current), alpha=gain).sub_(current, alpha=gain * middle)
        previous, current, ratio = current, previous, following
    return current
