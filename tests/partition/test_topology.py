"""Certified topology, on known curves and against a fine raster."""

import numpy as np
import pytest
from helpers import survey, three_classes
from scipy import ndimage
from sklearn.datasets import make_moons

from probsurf import PartitionOfUnityClassifier
from probsurf.data.locations import Locations
from probsurf.partition.bases import TensorBasis, bernstein
from probsurf.partition.topology import topology

WHOLE = np.array([[0, 1.0], [0, 1.0]])


def both(coefficients):
    return np.stack([1 - coefficients, coefficients], axis=-1)


def shape_of(function, window=WHOLE, degree=6):
    """The shape of {function = 0}, for a polynomial, or None."""
    nodes = np.linspace(0, 1, degree + 1)
    inverse = np.linalg.inv(bernstein(nodes, degree))
    coefficients = inverse @ function(*np.meshgrid(nodes, nodes, indexing="ij")) @ inverse.T
    coefficients = 0.5 + 0.5 * coefficients.reshape(1, -1) / np.abs(coefficients).max()
    return topology(
        TensorBasis("bernstein", (degree, degree)), both(coefficients), 0.5, np.array(window)
    ).most_probable


def circle(x, y, radius, centre=(0.5, 0.5)):
    return (x - centre[0]) ** 2 + (y - centre[1]) ** 2 - radius**2


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: 1 + x * y, (1, 0, 0)),
        (lambda x, y: x - 0.5 + 0 * y, (2, 0, 1)),
        (lambda x, y: circle(x, y, 0.25), (2, 1, 0)),
        (lambda x, y: circle(x, y, 0.1) * circle(x, y, 0.25) * circle(x, y, 0.4), (4, 3, 0)),  # nested ovals
        (lambda x, y: circle(x, y, 0.3) * circle(x, y, 0.301), (3, 2, 0)),
        (lambda x, y: circle(x, y, 1e-4, (0.31, 0.77)), (2, 1, 0)),  # a tiny oval
        (lambda x, y: circle(x, y, 0, (0.31, 0.77)) + 1e-8, (1, 0, 0)),
        (lambda x, y: (x - 0.4) * (y - 0.6) + 1e-8, (3, 0, 2)),  # nearly a saddle
        (lambda x, y: circle(x, y, 0.2, (0.3, 0.5)) * circle(x, y, 0.2, (0.7, 0.5)) + 1e-8, (3, 2, 0)),
        (lambda x, y: circle(x, y, 0.2, (0.3, 0.5)) * circle(x, y, 0.2, (0.7, 0.5)) - 1e-8, (2, 1, 0)),
        (lambda x, y: circle(x, y, 0.3 - 1e-7, (0.3, 0.5)), (2, 1, 0)),
        (lambda x, y: circle(x, y, 0.3 + 1e-7, (0.3, 0.5)), (2, 0, 1)),
        (lambda x, y: circle(x, y, 0.6), (5, 0, 4)),
        (lambda x, y: circle(x, y, 0.3, (0.3, 0.5)), None),  # tangent to the edge
        (lambda x, y: (x - 0.4) * (y - 0.6), None),  # a saddle
        (lambda x, y: circle(x, y, 0.3) ** 2, None),
    ],
)
def test_known_curves(function, expected):
    assert shape_of(function) == expected


def test_a_window_cuts_a_loop_into_an_arc():
    assert shape_of(lambda x, y: circle(x, y, 0.25), [[0.4, 1], [0.1, 0.9]]) == (2, 0, 1)


@pytest.mark.parametrize(
    ("kind", "degrees", "alpha", "window"),
    [
        ("bernstein", (12, 12), 0.5, WHOLE),
        ("bernstein", (7, 7), 1, np.array([[0.1, 0.8], [0.3, 1]])),
        ("bernstein", (7, 0), 1, WHOLE),
        ("spline", (6, 6), 1, WHOLE),
        ("step", (3, 3), 2, np.array([[0.1, 0.9], [0, 1]])),
        ("spline", (2, 2), 1, WHOLE),
        ("spline", (8, 8), 0.5, np.array([[0.13, 0.8], [0.3, 0.97]])),
    ],
)
def test_random_draws_agree_with_a_fine_raster(kind, degrees, alpha, window):
    basis = TensorBasis(kind, degrees)
    draws = np.random.default_rng(0).beta(alpha, alpha, (40, basis.n_functions))
    found = topology(basis, both(draws), 0.5, window)
    assert found.certified.all()
    lines = [np.linspace(*ends, 900)[:, None] for ends in window]
    down, across = (
        TensorBasis(kind, (n,)).design(u, u).matrix() for n, u in zip(degrees, lines, strict=True)
    )
    for draw, regions, arcs in zip(draws, found.regions, found.arcs, strict=True):
        above = down @ draw.reshape(degrees[0] + 1, -1) @ across.T > 0.5
        rim = np.r_[above[0], above[:, -1], above[-1, ::-1], above[::-1, 0]]
        assert np.count_nonzero(np.diff(rim)) == 2 * arcs
        assert sum(ndimage.label(side, np.ones((3, 3)))[1] for side in (above, ~above)) == regions


def test_a_level_that_runs_along_the_knots_is_certified():
    coefficients = np.zeros((9, 9))
    coefficients[2:7, 2:7] = 1
    assert topology(
        TensorBasis("spline", (8, 8)), both(coefficients.reshape(1, -1)), 0.5, WHOLE
    ).most_probable == (2, 1, 0)


@pytest.mark.parametrize(("kind", "degree"), [("bernstein", 9), ("spline", 7), ("step", 5)])
def test_supported_regions_agree_with_a_fine_raster(kind, degree):
    """With dense data of the draw's own classes in one half, the regions are those that reach well into it."""
    basis, line = TensorBasis(kind, (degree, degree)), np.linspace(0, 1, 600)[:, None]
    along = TensorBasis(kind, (degree,)).design(line, line).matrix()
    points = np.stack(np.meshgrid(line[:300:4], line[::4], indexing="ij"), axis=-1).reshape(-1, 2)
    for draw in np.random.default_rng(0).beta(0.5, 0.5, (15, 1, basis.n_functions)):
        above = along @ draw.reshape(degree + 1, -1) @ along.T > 0.5
        (ones, n), zeros = ndimage.label(above), ndimage.label(~above)[0]
        region = np.where(above, ones, n + zeros)
        sizes = np.bincount(region[:300:4, ::4].ravel(), minlength=region.max() + 1)[1:]
        data = Locations(points, points, both(above[:300:4, ::4].ravel() * 1.0))
        found = topology(basis, both(draw), 0.5, WHOLE, data).regions[0]
        # A region without data may merge two that have them.
        bridges = sum(
            len(np.unique(region[ndimage.binary_dilation(region == k + 1)])) - 2
            for k in np.flatnonzero(sizes < 40)
        )
        assert np.count_nonzero(sizes >= 40) - bridges <= found <= np.count_nonzero(sizes)


def test_a_region_counts_once_it_holds_three_labels():
    coefficients = np.zeros((13, 13))
    coefficients[2:5, 2:5] = coefficients[8:11, 8:11] = coefficients[:2, -2:] = 1  # two islands and a corner
    points = np.array([[0.5, 0.5], [0.23, 0.23], [0.77, 0.77], [0, 1]])

    def shape(*positives):
        data = Locations(points, points, np.array([[50, 0], *([0, n] for n in positives)], float))
        return topology(
            TensorBasis("spline", (12, 12)), both(coefficients.reshape(1, -1)), 0.5, WHOLE, data
        ).most_probable

    assert [shape(0, 0, 0), shape(3, 2, 0), shape(3, 3, 0), shape(0, 3, 3)] == [
        (1, 0, 0),
        (2, 1, 0),
        (3, 2, 0),
        (3, 1, 1),
    ]


@pytest.mark.parametrize("positive", [0, 1])
def test_empty_corners_count_only_in_the_whole_box(positive):
    model = PartitionOfUnityClassifier(basis="step", degree=8, alpha=0.03, n_draws=50, pos_label=positive)
    found = model.fit(*make_moons(400, noise=0.2, random_state=0)).topology()
    assert found.most_probable == (2, 0, 1)
    assert sum(found.probabilities.values()) + found.uncertified == pytest.approx(1)
    assert model.topology(window=model.bounds_).regions.mean() > 4


def test_topology_refuses_what_it_cannot_do():
    model = PartitionOfUnityClassifier(degree=2, alpha=1, n_draws=10)
    with pytest.raises(ValueError, match="two inputs, two classes"):
        model.fit(*three_classes(30)).topology()
    with pytest.raises(ValueError, match="window lies outside"):
        model.fit(*survey(30)).topology(window=[[2, 3], [0, 1]])
