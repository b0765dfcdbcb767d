"""The truncated SVD of who rated what: of `diag(n_u^-1/2) · B · diag(n_i^-1/4)`, where B is 0 or 1."""

from functools import partial

import numpy as np

from recsys_spark.kernels.blocks import Array, Blocks, Csr, Sums

SPARE_COLUMNS = 8
PASSES = 5


def _gram_product(table: Array, items: Array, width: int, block: Csr) -> Sums:
    rated = block.sparse(width)[:, items] if len(items) < width else block.sparse(width)
    per_user = rated @ table / np.maximum(block.counts, 1)[:, None].astype(np.float32)
    return Sums(items, rated.T @ per_user, np.zeros(0))


def _new_directions(vectors: Array, known: list[Array]) -> Array:
    """An orthonormal basis of what `vectors` add. Unlike QR, it makes up nothing when they add little."""
    vectors = vectors.astype(np.float64)
    size = np.sum(vectors**2)
    for basis in known * 2:
        vectors -= basis @ (basis.T @ vectors)
    energy, turn = np.linalg.eigh(vectors.T @ vectors)
    real = energy > 1e-9 * size
    return (vectors @ (turn[:, real] / np.sqrt(energy[real]))).astype(np.float32)


def item_vectors(
    blocks: Blocks[Csr], item_counts: Array, start: Array, rank: int, among: Array | None = None
) -> tuple[Array, Array]:
    """Up to `rank` right singular vectors and their singular values, by block Krylov iteration from `start`.

    They are of the columns `among`, or else of all.
    """
    items = np.arange(len(item_counts)) if among is None else among
    damping = (item_counts[items, None] ** -0.25).astype(np.float32)
    bases: list[Array] = []
    projected = np.zeros((PASSES * start.shape[1],) * 2)
    # Popular items carry the leading vectors, so the start leans toward them.
    product: Array = start / damping
    filled = 0
    for _ in range(PASSES):
        basis = _new_directions(product, bases)
        if not basis.shape[1]:
            break
        bases.append(basis)
        product = damping * blocks.total(partial(_gram_product, damping * basis, items, len(item_counts)))[0][items]
        end = filled + basis.shape[1]
        projected[filled:end, :end] = np.hstack([product.T @ known for known in bases])
        filled = end
    energy, turn = np.linalg.eigh(projected[:filled, :filled])
    best = np.flatnonzero(energy > 1e-5 * energy[-1])[::-1][:rank]
    ends = np.cumsum([basis.shape[1] for basis in bases])
    turns = np.split(turn[:, best].astype(np.float32), ends[:-1])
    vectors = np.zeros((len(items), len(best)), np.float32)
    for basis, part in zip(bases, turns, strict=True):
        vectors += basis @ part
    return vectors, np.sqrt(energy[best])
