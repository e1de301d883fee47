"""The prior of a mesh's weights.

In each context, the log odds are a level plus the integral of a slope, whose log is a Gaussian process. So they
can only rise. Where that process has no amplitude, this is a logistic regression.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior, amplitude
from probsurf.latent.terms.mesh import Direction, Mesh, matern

_LEVEL_SD = 4.0  # of the log odds where the data say most
# Doses are usually picked to span about 2% to 98%, which is this rise in log odds. Its log has an uncertain sd, so
# that flat curves and jumps are rare, but not absurd.
_USUAL_RISE, _RISE = 8.0, amplitude(0.9, 0.7)
_SHAPE = amplitude(
    0.15, 1.4, 0.7
)  # of the log slope along the curve: most are nearly logistic, and a few far from it
_SHAPE_RANGE, _CONTEXT_RANGE = 0.3, 0.5  # of the data's range
# Of the log slope's change from each cell beyond the data to the next. It goes on at first, and may then level off.
_TAIL_SDS = (0.05, 0.2, 0.6, 1.0, 1.0, 1.0)
# How contexts differ: in level, in log slope, and in the smoothest few components of the shape.
_BY_LEVEL, _BY_SLOPE, _BY_SHAPE, _OWN_SHAPES = (
    amplitude(2.0, 0.9),
    amplitude(0.15, 1.0),
    amplitude(0.05, 1.2),
    2,
)
_JOINT_SHARE = 0.4  # of those, for the cells of several contexts together
_CELLS_EACH = 2  # a process keeps one component for so many cells, as finer ones could not be drawn
_BLEND_SDS = (0.7, 4.0)  # of κ and of the offset, in `blend`
_STEEPEST = 12.0  # a log slope; this is a jump to any data

Pullback = Callable[[Array], Array]


def _root(correlations: Array, is_seen: Array, n: int) -> Array:
    """Return a process's n main components, less its mean over the nodes that are among the data."""
    centring = np.eye(len(is_seen)) - is_seen / is_seen.sum()
    variances, components = np.linalg.eigh(centring @ correlations @ centring.T)
    return np.asarray((components * np.sqrt(np.maximum(variances, 0)))[:, : -n - 1 : -1])


def _context_roots(contexts: tuple[Direction, ...]) -> Iterator[tuple[Array, float]]:
    """Yield the components of each context's own effect and of their joint one, with a factor for the amplitude."""
    roots = [
        _root(np.eye(len(each.nodes)), each.nodes >= 0, each.size)
        if each.is_category
        else _root(matern(each.nodes, _CONTEXT_RANGE), np.abs(each.nodes - 0.5) < 0.5, each.size - 1)
        for each in contexts
    ]
    for k in range(len(roots)):
        yield (
            reduce(np.kron, [root if j == k else np.ones((len(root), 1)) for j, root in enumerate(roots)]),
            1.0,
        )
    if len(roots) > 1:
        yield reduce(np.kron, roots), _JOINT_SHARE


def _shape_roots(nodes: Array) -> tuple[Array, Array]:
    """Return the components of the log slope between nodes: over the data, and its steps outwards beyond them."""
    middles = (nodes[1:] + nodes[:-1]) / 2
    is_seen = np.abs(middles - 0.5) < 0.51
    n_beyond = int(np.count_nonzero(~is_seen)) // 2
    steps = np.zeros((len(middles), n_beyond))
    steps[-n_beyond:] = np.tri(n_beyond) * _TAIL_SDS[:n_beyond]
    return _root(
        matern(np.clip(middles, 0, 1), _SHAPE_RANGE), is_seen, int(is_seen.sum()) // _CELLS_EACH
    ), np.hstack([steps, steps[::-1]])


def blend(x: Array, y: Array, kappa: Array, offset: Array) -> tuple[Array, tuple[Array, ...]]:
    """Return x + y + log cosh(κ (x − y + offset)) / κ, and its derivatives in each argument.

    It rises with both x and y. At κ = 0 two inputs add in log odds. Above that the stronger one rules, as where two
    drugs add in dose, and below it the weaker one.
    """
    kappa, gap = kappa + np.copysign(1e-4, kappa), x - y + offset
    z = np.abs(kappa * gap)
    fall = np.exp(-2 * z)
    extra, tanh = (z + np.log((1 + fall) / 2)) / kappa, np.copysign((1 - fall) / (1 + fall), kappa * gap)
    return x + y + extra, (1 + tanh, 1 - tanh, (gap * tanh - extra) / kappa, tanh)


class _Block(NamedTuple):
    """Standard normal weights: which `output` they add to, by what `columns`, and any prior of a factor on them."""

    output: int
    columns: Array
    prior: Prior | None = None


def _blocks(mesh: Mesh) -> Iterator[_Block]:
    """Yield the blocks of the outputs: each context's level, each direction's log slopes, and a blend's arguments."""
    contexts = list(_context_roots(mesh.contexts))
    shared = np.ones((int(np.prod([len(each.nodes) for each in mesh.contexts])), 1))
    yield _Block(0, _LEVEL_SD * shared)
    yield from (_Block(0, factor * root, _BY_LEVEL) for root, factor in contexts)
    for k, direction in enumerate(mesh.monotone, 1):
        shape, tails = _shape_roots(direction.nodes)
        everywhere = np.ones((len(shape), 1))
        yield _Block(k, np.kron(shared, tails))
        yield _Block(k, np.kron(shared, everywhere), _RISE)
        yield _Block(k, np.kron(shared, shape), _SHAPE)
        for root, factor in contexts:
            yield _Block(k, factor * np.kron(root, everywhere), _BY_SLOPE)
            if factor == 1:
                yield _Block(k, np.kron(root, shape[:, :_OWN_SHAPES]), _BY_SHAPE)
    if len(mesh.monotone) > 1:
        yield _Block(3, np.diag(_BLEND_SDS))


@dataclass(frozen=True)
class Curves:
    """A function from normal variables to a mesh's weights.

    Each output is one of `matrices` times its run of the variables, from one of `starts` to the next. `integrals`
    turn slopes into log odds. A variable has the sd 1, or that of the amplitude in `priors` that `groups` names.
    """

    matrices: list[Array]
    starts: Array
    integrals: list[Array]
    groups: Array
    priors: list[Prior]

    @classmethod
    def over(cls, mesh: Mesh, anchor: Array) -> "Curves":
        """Return the prior whose level is the log odds at a point. There, it says little of the slope."""
        blocks, priors, groups = list(_blocks(mesh)), list[Prior](), list[int]()
        for block in blocks:
            groups += [len(priors) if block.prior else -1] * block.columns.shape[1]
            priors += [block.prior] if block.prior else []
        matrices = [
            np.hstack([b.columns for b in blocks if b.output == k]) for k in range(blocks[-1].output + 1)
        ]
        integrals = []
        for each in mesh.monotone:
            rises = (
                each.sign
                * _USUAL_RISE
                * np.tri(len(each.nodes), len(each.nodes) - 1, -1)
                * np.diff(each.nodes)
            )
            indices, values = each.splines(anchor[[each.axis]])
            integrals.append(rises - values @ rises[indices[0]])
        return cls(
            matrices,
            np.cumsum([0, *(each.shape[1] for each in matrices)]),
            integrals,
            np.array(groups),
            priors,
        )

    def __call__(self, variables: Array) -> tuple[Array, Pullback]:
        """Return the ``(weights, chains)``, and a function from a gradient in those to one in the variables."""
        n_chains = variables.shape[1]
        level, *outputs = (
            a @ variables[start : start + a.shape[1]]
            for a, start in zip(self.matrices, self.starts, strict=False)
        )
        slopes = [
            np.exp(np.minimum(each, _STEEPEST)).reshape(len(level), -1, n_chains) for each in outputs[:2]
        ]
        rises = [integral @ each for integral, each in zip(self.integrals, slopes, strict=True)]
        if len(rises) == 1:
            weights, partials = rises[0] + level[:, None], tuple[Array, ...]()
        else:
            weights, partials = blend(rises[0][:, :, None], rises[1][:, None], *outputs[2])
            weights += level[:, None, None]

        def pullback(gradient: Array) -> Array:
            gradient = gradient.reshape(weights.shape)
            by_rise, of_blend = [gradient], []
            if partials:
                by_rise = [
                    np.einsum(f"jabc,jabc->j{kept}c", gradient, each)
                    for kept, each in zip("ab", partials, strict=False)
                ]
                of_blend = [np.array([np.einsum("jabc,jabc->c", gradient, each) for each in partials[2:]])]
            by_slope = [
                (a.T @ g * s).reshape(-1, n_chains)
                for a, g, s in zip(self.integrals, by_rise, slopes, strict=True)
            ]
            by_output = [gradient.reshape(len(level), -1, n_chains).sum(axis=1), *by_slope, *of_blend]
            return np.vstack([a.T @ each for a, each in zip(self.matrices, by_output, strict=True)])

        return weights.reshape(-1, n_chains), pullback
