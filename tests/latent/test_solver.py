"""The sparse solver, against dense linear algebra."""

import numpy as np
import pytest

from probsurf.latent.solver.cholesky import Factor
from probsurf.latent.solver.design import Design
from probsurf.latent.solver.dissection import UNBOUNDED, Tree


def boxes(rng, n_axes, n_sparse):
    """Boxes of many sizes, some of them unbounded along the first axis."""
    centres, widths = (
        rng.random((n_axes, n_sparse)),
        0.02 ** (1 / n_axes) * rng.lognormal(-1.3, 0.7, n_sparse),
    )
    supports = np.array([centres - widths, centres + widths])
    supports[:, 0, ::50] = [[-UNBOUNDED], [UNBOUNDED]]
    return supports


def rows(rng, tree, supports, n):
    """Random features at n points: as a Design, and as the whole matrix in the solver's order."""
    points = rng.uniform(-0.1, 1.1, (n, supports.shape[1]))
    inside = ((supports[0] <= points[..., None]) & (points[..., None] < supports[1])).all(axis=1)
    sparse, dense = inside * rng.normal(size=inside.shape), rng.normal(size=(n, tree.n_dense))
    ranks = np.where(inside, tree.rank[: inside.shape[1]], -1).astype(np.int32)
    return Design.of(tree, points, ranks, sparse, dense), np.hstack([sparse, dense])[:, np.argsort(tree.rank)]


@pytest.mark.parametrize(
    ("n_axes", "n_sparse", "n_dense"), [(1, 0, 70), (1, 400, 1), (2, 1500, 9), (3, 700, 40)]
)
def test_the_factor_against_the_whole_matrix(n_axes, n_sparse, n_dense):
    rng = np.random.default_rng(n_sparse)
    supports = boxes(rng, n_axes, n_sparse)
    tree = Tree.of(supports, n_dense)
    assert (len(tree.sizes) > 3) == (n_sparse > 0)
    (design, whole), (queries, at_queries) = rows(rng, tree, supports, 2500), rows(rng, tree, supports, 300)
    weights, prior, root = rng.random(2500), 0.1 + rng.random(len(tree.rank)), rng.random((n_dense, n_dense))
    precision = whole.T * weights @ whole + np.diag(prior)
    precision[n_sparse:, n_sparse:] += root @ root.T
    covariance, columns = np.linalg.inv(precision), rng.normal(size=(len(prior), 3))

    blocks = design.gram(weights, np.full(tree.blocks[-1], np.nan))
    factor, log_determinant = Factor.of(tree, blocks, prior, root @ root.T)
    assert 2 * log_determinant == pytest.approx(np.linalg.slogdet(precision)[1])
    np.testing.assert_allclose(factor.solve(columns.copy()), covariance @ columns, atol=1e-9)
    np.testing.assert_allclose(factor.invert(blocks), covariance.diagonal())
    np.testing.assert_allclose(factor.dense_covariance(blocks), covariance[n_sparse:, n_sparse:], atol=1e-12)
    np.testing.assert_allclose(queries.variances(blocks), np.vecdot(at_queries @ covariance, at_queries))
    assert not queries.strays.any()
    np.testing.assert_allclose(design.times(columns), whole @ columns, atol=1e-12)
    np.testing.assert_allclose(
        design.transposed_times(whole[:, :2].copy()), whole.T @ whole[:, :2], atol=1e-10
    )


def test_a_matrix_that_is_not_positive_definite_is_an_error():
    tree = Tree.of(np.empty((2, 0, 0)), 2)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        Factor.of(tree, np.zeros(4), np.array([1.0, -1]), np.zeros((2, 2)))
