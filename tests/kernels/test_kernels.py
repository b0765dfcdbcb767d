"""Each fast kernel against a plain loop."""

from collections import Counter
from functools import reduce

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_spark.engine.duplicates import _Run
from recsys_spark.kernels import biases, factors, products, svd, top_n
from recsys_spark.kernels.blocks import Csr, LocalBlocks, Sums, group, merge
from recsys_spark.kernels.intervals import UserErrors

pytestmark = pytest.mark.only("sail")  # no engine is involved, so once is enough
seeds = st.integers(0, 10**6)


def sparse(seed, users=25, items=15):
    """Standardised ratings, NaN where there is none, with no empty row or column."""
    rng = np.random.default_rng(seed)
    rated = rng.random((users, items)) < rng.random((users, 1)) * rng.random(items)
    rated[:, 0] = rated[0] = True
    matrix = np.where(rated, rng.normal(size=rated.shape), np.nan)
    return (matrix - np.nanmean(matrix)) / np.nanstd(matrix)


def rows_of(matrix):
    user, item = np.nonzero(~np.isnan(matrix))
    return group(user, item.astype(np.int32), matrix[user, item].astype(np.float32))


def blocks_of(matrix, pack=lambda rows: rows):
    return LocalBlocks([pack(rows_of(part)) for part in np.array_split(matrix, 3)], matrix.shape[1])


@given(st.lists(st.tuples(st.integers(0, 5), st.lists(st.integers(0, 99), max_size=4)), min_size=1))
def test_merge_gathers_each_keys_pieces_in_order(pieces):
    flat = np.array([entry for _, entries in pieces for entry in entries], np.int32)
    merged = merge(
        np.array([key for key, _ in pieces]), Csr.from_counts(np.array([len(e) for _, e in pieces]), flat, flat)
    )
    for key, row in enumerate(np.split(merged.columns, merged.starts[1:-1])):
        assert list(row) == [entry for other, entries in pieces if other == key for entry in entries]


@settings(max_examples=20)
@given(seeds, st.integers(1, 6))
def test_bias_sweeps(seed, sweeps):
    matrix = sparse(seed)
    rated, user_biases = ~np.isnan(matrix), np.zeros(len(matrix))
    for _ in range(sweeps):
        item_biases = np.array(
            [np.nansum(column - user_biases) / (2 + np.sum(~np.isnan(column))) for column in matrix.T]
        )
        user_biases = np.array([np.nansum(row - item_biases) / (3 + np.sum(~np.isnan(row))) for row in matrix])
    blocks = blocks_of(matrix, biases.pack)
    fit = biases.fit(
        blocks,
        item_counts=rated.sum(0),
        item_totals=np.nansum(matrix, 0),
        fewest_user_ratings=1,
        reg_user=3,
        reg_item=2,
        sweeps=sweeps,
    )
    np.testing.assert_allclose(fit.items[:, 0], item_biases, atol=1e-6)
    np.testing.assert_allclose(np.vstack([*map(fit.solve_users, blocks.blocks)])[:, 0], user_biases, atol=1e-6)


def test_learned_strengths_are_the_true_ratios_of_variances():
    rng = np.random.default_rng(0)
    matrix = rng.normal(0, 0.5, (3000, 1)) + rng.normal(0, 0.25, 1500) + rng.normal(size=(3000, 1500))
    matrix[rng.random(matrix.shape) > 0.02] = np.nan
    matrix = (matrix - np.nanmean(matrix)) / np.nanstd(matrix)
    known = {"item_counts": (~np.isnan(matrix)).sum(0), "item_totals": np.nansum(matrix, 0), "fewest_user_ratings": 1}
    fit = biases.fit(blocks_of(matrix, biases.pack), **known, reg_user=None, reg_item=None, sweeps=None)
    assert (fit.details["reg_user"], fit.details["reg_item"]) == pytest.approx((1 / 0.5**2, 1 / 0.25**2), rel=0.12)


def plain_half_sweep(matrix, theta, variances, features, prior, tau):
    """Each row's theta, variances and expected squared error, one rating at a time."""
    for row, x in zip(matrix, features, strict=True):
        rated = np.flatnonzero(~np.isnan(row))
        vectors = [np.append(1, theta[other, 1:]) for other in rated]
        gram = sum(
            np.outer(v, v) + np.diag(np.append(0, variances[other, 1:]))
            for v, other in zip(vectors, rated, strict=True)
        )
        pull = sum(v * (row[other] - theta[other, 0]) for v, other in zip(vectors, rated, strict=True))
        precision = tau * gram + prior.precision
        mean = np.linalg.solve(precision, tau * pull + prior.precision @ prior.weights.T @ x)
        spread = 1 / np.diag(precision)
        error = sum(
            (row[other] - theta[other, 0] - v @ mean) ** 2
            + v**2 @ spread
            + variances[other, 1:] @ (mean**2 + spread)[1:]
            for v, other in zip(vectors, rated, strict=True)
        )
        yield np.concatenate([mean, spread, [error]])


@settings(max_examples=20)
@given(seeds, st.integers(1, 5))
def test_a_sweep_of_the_factors(seed, rank):
    matrix, rng, size, tau = sparse(seed), np.random.default_rng(seed), rank + 1, 1.7
    rated = ~np.isnan(matrix)
    theta, variances, to_features = rng.normal(size=(15, size)), rng.random((15, size)), rng.normal(size=(15, 2))
    root = rng.normal(size=(size, size))
    prior = factors.Prior(rng.normal(size=(4, size)), root @ root.T + np.eye(size))
    counts, item_features = rated.sum(1), rng.normal(size=(15, 4)).astype(np.float32)
    user_features = np.column_stack([np.ones(25), np.log(counts), rated @ to_features / np.sqrt(counts)[:, None]])
    users = np.array([*plain_half_sweep(matrix, theta, variances, user_features, prior, tau)])
    items = np.array([*plain_half_sweep(matrix.T, users[:, :size], users[:, size:-1], item_features, prior, tau)])

    blocks = blocks_of(matrix)
    side = factors.ItemSide(theta, variances, to_features, prior, tau, 1)
    solved, overall = blocks.total(side.sweep, lambda *part: factors.solve_items(item_features, prior, tau, *part))
    np.testing.assert_allclose(np.vstack([*map(side.solve_users, blocks.blocks)]), users[:, :-1], atol=2e-3)
    np.testing.assert_allclose(solved, items, atol=5e-3, rtol=5e-3)
    assert overall[-1] == pytest.approx(counts @ users[:, size], rel=1e-4)


@settings(max_examples=20)
@given(seeds)
def test_the_svd_equals_numpys(seed):
    matrix = sparse(seed, users=80, items=50)
    rated = ~np.isnan(matrix)
    scaled = rated / np.sqrt(rated.sum(1))[:, None] / rated.sum(0) ** 0.25
    start = np.random.default_rng(seed).normal(size=(50, 12)).astype(np.float32)
    vectors, values = svd.item_vectors(blocks_of(matrix), rated.sum(0), start, 4)
    np.testing.assert_allclose(values, np.linalg.svd(scaled)[1][:4], rtol=1e-3)
    np.testing.assert_allclose(scaled.T @ scaled @ vectors, vectors * values**2, atol=5e-3)


@settings(max_examples=40)
@given(seeds, st.sampled_from([1, 10, 900]))
def test_top_items_with_many_ties(seed, top):
    rng = np.random.default_rng(seed)
    # Quarters are exact in binary, so that equal scores really are equal.
    items, users = (rng.integers(-2, 3, shape) / 4 for shape in ((1000, 3), (12, 3)))
    allowed, rated = rng.random(1000) < 0.9, rng.random((12, 1000)) < rng.random((12, 1))
    seen = Csr.from_counts(rated.sum(1), np.nonzero(rated)[1], np.zeros(rated.sum()))
    _, found = top_n.top_items(items, allowed, users, seen, top)
    for user in range(12):
        scores = users[user, 0] + items[:, 0] + items[:, 1:] @ users[user, 1:]
        expected = sorted(np.flatnonzero(allowed & ~rated[user]), key=lambda item: (-scores[item], item))[:top]
        assert list(found[user]) == expected + [-1] * (top - len(expected))


@pytest.mark.parametrize("users", [25, 600])
def test_intervals_cover_the_truth_about_95_times_in_100(users):
    """Users differ in how much they rate and how predictable they are, so their errors are far from independent."""
    rng, truth, hits = np.random.default_rng(0), (1.0, np.sqrt(1.09)), []
    for _ in range(1500):
        counts = np.ceil(rng.lognormal(2, 1, users)).astype(int)
        owner = np.repeat(np.arange(users), counts)
        first = rng.normal(size=len(owner)) * np.sqrt(rng.gamma(6, 1 / 6, users))[owner]
        second = first + rng.normal(0, 0.3, users)[owner]
        sums = np.column_stack([counts, np.bincount(owner, first**2), np.bincount(owner, second**2)])
        errors = UserErrors(users, sums.sum(0), sums.T @ sums, np.sum(counts**4.0))
        rmse = np.sqrt(sums.sum(0)[1:] / len(owner))
        difference = (rmse[1] - rmse[0]) - (truth[1] - truth[0])
        hits.append([abs(rmse[0] - truth[0]) <= errors.margin(0), abs(difference) <= errors.margin(1, minus=0)])
    assert np.mean(hits, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 9)))
def test_sorted_longs_survive_being_packed(values):
    assert list(_Run.of(np.sort(np.array(values, np.int64))).values()) == sorted(values)


@given(st.lists(st.sets(st.integers(0, 6)), min_size=1, max_size=4))
def test_sums_over_different_items_add_up(touched):
    parts = [Sums(np.array(sorted(items), int), np.ones((len(items), 1)), np.ones(1)) for items in touched]
    total = reduce(Sums.plus, parts)
    assert dict(zip(total.items, total.per_item[:, 0], strict=True)) == Counter(
        item for items in touched for item in items
    )


@pytest.mark.parametrize("density", [0.0, 0.002, 0.2])  # added up by sorting, and in dense rows
@settings(max_examples=15)
@given(seed=st.integers(0, 99), whole=st.sampled_from([0, 7]), unit=st.sampled_from([1, 1 + 0.2j]))
def test_a_pruned_product_has_the_first_columns_and_the_largest_of_the_rest(density, seed, whole, unit):
    rng, kind = np.random.default_rng(seed), np.complex64 if unit != 1 else np.float32
    left = (rng.random((9, 30)) * (rng.random((9, 30)) < 0.3) * unit).astype(kind)
    right = (rng.random((30, 3000)) * (rng.random((30, 3000)) < density)).astype(np.float32)
    right[:, [3, 50]] = rng.random((30, 2)) * bool(density)
    expected, sparse = left @ right, scipy.sparse.csr_array(left)
    head, rest = products.pruned_product(
        Csr(sparse.indptr, sparse.indices, sparse.data), scipy.sparse.csr_array(right), 5, whole
    )
    np.testing.assert_allclose(head, expected[:, :whole], rtol=1e-5)
    np.testing.assert_allclose(rest.values, expected[rest.owners(), rest.columns], rtol=1e-5)
    others = expected.real[:, whole:]
    rows, columns = np.nonzero((others >= np.sort(others)[:, -5, None]) & (others > 0))
    assert set(zip(rows, columns + whole, strict=True)) <= set(zip(rest.owners(), rest.columns, strict=True))
    assert (rest.columns >= whole).all()
