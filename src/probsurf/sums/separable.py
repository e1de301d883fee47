"""Convolution with a product of even functions, one along each axis, by banded matrix products."""

import math
from collections.abc import Sequence

import numpy as np

from probsurf.data.checks import Array
from probsurf.runtime.threads import blocks, run_all

_BAND = 32  # nodes of the result at once; more would mostly multiply by zeros
_TASK_VALUES = 1 << 17


def along_axis(values: Array, samples: Array, axis: int, margin: int) -> Array:
    """Convolve one axis with an even function, from its `samples` at offsets ≥ 0. Each end gains `margin` nodes."""
    n, radius = values.shape[axis], len(samples) - 1
    source = values.reshape(math.prod(values.shape[:axis]), n, -1)
    out = np.empty((len(source), n + 2 * margin, source.shape[2]))
    offsets = np.abs(np.subtract.outer(np.arange(_BAND), np.arange(-radius, _BAND + radius)))
    band = np.append(samples, np.zeros(_BAND))[offsets]

    def fill(task: tuple[slice, list[slice]]) -> None:
        outer, parts = task
        for part in parts:
            first = part.start - margin - radius
            low, high = max(first, 0), min(part.stop - margin + radius, n)
            matrix = band[: part.stop - part.start, low - first : high - first]
            if source.shape[2] == 1:  # the last axis: one product, not one for each row
                np.matmul(source[outer, low:high, 0], matrix.T, out=out[outer, part, 0])
            else:
                np.matmul(matrix, source[outer, low:high], out=out[outer, part])

    parts = blocks(out.shape[1], _BAND)
    runs = [parts[run] for run in blocks(len(parts), _TASK_VALUES / (_BAND * out.shape[2]))]
    run_all(fill, [(outer, run) for outer in blocks(len(out), _TASK_VALUES / out[0].size) for run in runs])
    return out.reshape(*values.shape[:axis], -1, *values.shape[axis + 1 :])


def product_rule(
    values: Array, factors: Sequence[Array], changed: Sequence[Array], groups: Sequence[int], margin: Array
) -> list[Array]:
    """Convolve each of `values` with the product of the `factors`, and then once for each of the axes' `groups`.

    A group's kernel is a sum over its axes, of the product in which that axis's factor is the `changed` one.
    """
    terms = [values]
    for j, factor in enumerate(factors):
        plain, terms = terms[0], [along_axis(term, factor, 1 + j, margin[j]) for term in terms]
        if not len(groups):
            continue
        new = along_axis(plain, changed[j], 1 + j, margin[j])
        if j and groups[j] == groups[j - 1]:
            terms[-1] += new
        else:
            terms.append(new)
    return terms
