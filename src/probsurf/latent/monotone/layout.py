"""Which inputs share a mesh with the monotone ones, and which are left to the ordinary terms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from probsurf.latent.chart import Chart
from probsurf.latent.specification import Specification
from probsurf.latent.terms.mesh import Direction, Mesh

# The fewest and the most cells along a monotone input, by how many share the mesh. From `_MANY_TRIALS` on, they grow
# as the fifth root of the trials, as the detail that a smoother can show does.
_CELLS, _MANY_TRIALS = {1: (16, 48), 2: (7, 12)}, 2000
_CONTEXT_CELLS = 8
# A mesh's weights are a column of the sampler's state, or else a dense term, whose cost grows as their square.
MOST_WEIGHTS, MOST_BESIDE_TERMS = 3000, 700


def _mesh(
    chart: Chart, sizes: Sequence[int], parts: Sequence[int], signs: dict[int, int], trials: float = 0
) -> Mesh:
    """Return the mesh over some parts, for so many trials."""
    contexts, monotone = [], [g for g in parts if g in signs]
    for g in (g for g in parts if g not in signs):
        axis, is_category = int(chart.axes[g][0]), g not in chart.numeric_parts
        contexts.append(
            Direction(axis, sizes[axis - chart.n_numeric] if is_category else _CONTEXT_CELLS, 0, is_category)
        )
    fewest, most = _CELLS[len(monotone)]
    n_cells = int(np.clip(fewest * (trials / _MANY_TRIALS) ** 0.2, fewest, most))
    along = (Direction(int(chart.axes[g][0]), n_cells, signs[g]) for g in monotone)
    return Mesh(tuple(contexts), tuple(along))


def _usual_groups(
    chart: Chart, sizes: Sequence[int], signs: dict[int, int], most: int
) -> list[tuple[int, ...]]:
    """Return the parts of each term.

    Up to two monotone inputs share a mesh. It takes in the categories, the smallest first, and a lone further number,
    as far as it has room. Every other input has a term of its own, but two numbers with no others make a map.
    """
    numeric = [g for g in chart.varying_parts if g not in signs]
    categories = sorted(
        range(len(chart.numeric_parts), len(chart.axes)), key=lambda g: sizes[g - len(chart.numeric_parts)]
    )
    are_lines = all(len(chart.axes[g]) == 1 for g in numeric)
    groups: list[tuple[int, ...]] = [tuple(signs)] if len(signs) <= max(_CELLS) else [(g,) for g in signs]
    for g in (numeric * (are_lines and len(numeric) == 1) + categories) * (len(groups) == 1):
        if _mesh(chart, sizes, (*groups[0], g), signs).n_weights <= most:
            groups[0] += (g,)
    if are_lines and len(numeric) == 2:
        groups.append(tuple(numeric))
    return groups + [(g,) for g in numeric + categories if not any(g in group for group in groups)]


def arranged(
    specification: Specification,
    chart: Chart,
    sizes: Sequence[int],
    trials: float,
    *,
    has_terms: bool = False,
) -> Specification:
    """Return the specification with its meshes, and as its terms those that are in none.

    `has_terms` says that the meshes will be fitted as terms in any case.
    """
    signs, has_terms = dict(specification.monotone), has_terms or bool(specification.linear)
    most = MOST_BESIDE_TERMS if has_terms else MOST_WEIGHTS
    groups = _usual_groups(chart, sizes, signs, most) if specification.terms is None else specification.terms
    shared = [set(group) for group in groups if set(group) & set(signs)]
    inside = [group for group in shared if not any(group < other for other in shared)]
    others = tuple(group for group in groups if not any(set(group) <= each for each in inside))
    if others and not has_terms:
        return arranged(specification, chart, sizes, trials, has_terms=True)
    meshes = tuple(_mesh(chart, sizes, sorted(group), signs) for group in inside)
    if specification.terms is not None and max(mesh.n_weights for mesh in meshes) > most:
        raise ValueError(
            "A term with a monotone input has too many other inputs or levels. Put the largest category in a term of "
            "its own."
        )
    finer = tuple(_mesh(chart, sizes, sorted(group), signs, trials) for group in inside)
    has_room = sum(mesh.n_weights for mesh in finer) <= most
    return replace(specification, terms=others, meshes=finer if has_room else meshes)
