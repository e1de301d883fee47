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
    chart: Chart, sizes: Sequence[int], signs: dict[int, int], found: Sequence[tuple[int, ...]], most: int
) -> list[tuple[int, ...]]:
    """Return the parts of each term, given the interactions `found` without the constraint, the largest first.

    Up to two monotone inputs share a mesh. It takes in whatever they interact with, which otherwise gets a second mesh.
    Then, as far as it has room, it takes the categories, and a lone further number.
    """
    numeric = [g for g in chart.varying_parts if g not in signs]
    categories = sorted(
        range(len(chart.numeric_parts), len(chart.axes)), key=lambda g: sizes[g - len(chart.numeric_parts)]
    )
    meshes: list[tuple[int, ...]] = [tuple(signs)] if len(signs) <= max(_CELLS) else [(g,) for g in signs]
    is_single = len(meshes) == 1

    def has_room(parts: tuple[int, ...]) -> bool:
        is_plain = all(len(chart.axes[g]) == 1 for g in parts) and sum(g in signs for g in parts) <= max(
            _CELLS
        )
        return is_plain and _mesh(chart, sizes, parts, signs).n_weights <= most

    for g, other in ((g, other) for group in found for g in group for other in group if g in signs):
        if not any({g, other} <= set(each) for each in meshes):
            k = next(k for k, each in enumerate(meshes) if g in each)
            if has_room((*meshes[k], other)):
                meshes[k] += (other,)
            elif has_room((g, other)):
                meshes.append((g, other))
    for g in (categories + numeric * (len(numeric) == 1)) * is_single:
        if not any(g in each for each in meshes) and has_room((*meshes[0], g)):
            meshes[0] += (g,)
    # What no mesh holds of an interaction is an ordinary term, over its inputs that are not monotone.
    rests = (tuple(g for g in group if g not in signs) for group in found)
    others = [rest for rest in rests if len(rest) > 1 and not any(set(rest) <= set(each) for each in meshes)]
    if len(numeric) == 2 and not any(len(chart.axes[g]) > 1 or g in each for g in numeric for each in meshes):
        others.append(tuple(numeric))  # two numbers with no others are a map
    mapped = [each for each in others if set(each) <= set(numeric)]
    others += [(g,) for g in numeric + categories if not any(g in each for each in meshes + mapped)]
    return meshes + list(dict.fromkeys(others))


def arranged(
    specification: Specification,
    chart: Chart,
    sizes: Sequence[int],
    trials: float,
    found: Sequence[tuple[int, ...]] = (),
    *,
    has_terms: bool = False,
) -> Specification:
    """Return the specification with its meshes, and as its terms those that are in none.

    `found` lists the interactions that the evidence supports. `has_terms` says that the meshes will be fitted as terms
    in any case.
    """
    signs, has_terms = dict(specification.monotone), has_terms or bool(specification.linear)
    most = MOST_BESIDE_TERMS if has_terms else MOST_WEIGHTS
    groups = (
        _usual_groups(chart, sizes, signs, found, most)
        if specification.terms is None
        else specification.terms
    )
    shared = [set(group) for group in groups if set(group) & set(signs)]
    inside = [group for group in shared if not any(group < other for other in shared)]
    others = tuple(group for group in groups if not any(set(group) <= each for each in inside))
    if others and not has_terms:
        return arranged(specification, chart, sizes, trials, found, has_terms=True)
    meshes = tuple(_mesh(chart, sizes, sorted(group), signs) for group in inside)
    if specification.terms is not None and max(mesh.n_weights for mesh in meshes) > most:
        raise ValueError(
            "A term with a monotone input has too many other inputs or levels. Put the largest category in a term of "
            "its own."
        )
    finer = tuple(_mesh(chart, sizes, sorted(group), signs, trials) for group in inside)
    has_room = sum(mesh.n_weights for mesh in finer) <= most
    return replace(specification, terms=others, meshes=finer if has_room else meshes)
