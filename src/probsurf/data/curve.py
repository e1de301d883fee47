"""Sorting rows along a Z-shaped curve, which keeps neighbours together and brings equal rows side by side."""

import numpy as np

from probsurf.data.checks import Array
from probsurf.runtime.jit import compiled
from probsurf.runtime.threads import blocks, run_all


@compiled
def _morton_keys(x: Array, low: Array, factor: Array, spread: Array, bits: int, out: Array) -> None:
    n_axes, top = len(low), 2.0**bits - 1
    for i in range(len(x)):
        key = 0
        for j in range(n_axes):
            cell = int(min(max((x[i, j] - low[j]) * factor[j], 0.0), top))
            for byte in range((bits + 7) // 8):
                key |= spread[(cell >> (8 * byte)) & 255] << (8 * byte * n_axes + n_axes - 1 - j)
        out[i] = key


def morton_keys(x: Array, box: Array) -> Array:
    """Return each row's place, below 2³¹, on a Z-shaped curve through `box`."""
    box = box[:31]
    bits = 31 // len(box)
    byte = np.arange(256)
    spread = np.sum([((byte >> bit) & 1) << (bit * len(box)) for bit in range(min(bits, 8))], axis=0)
    width = box[:, 1] - box[:, 0]
    factor = 2.0**bits / np.where(width > 0, width, np.inf)
    keys, low = np.empty(len(x), np.int64), np.array(box[:, 0])
    run_all(
        lambda rows: _morton_keys(x[rows], low, factor, spread, bits, keys[rows]), blocks(len(x), 1 << 17)
    )
    return keys


def curve_order(x: Array, box: Array) -> tuple[Array, Array]:
    """Return the order of the rows along the curve, and their keys in that order."""
    packed = morton_keys(x, box)
    packed <<= 32
    packed |= np.arange(len(x))
    packed.sort()  # with the row number in the low bits: a sort is vectorised, and thrice argsort's speed
    return packed & 0xFFFFFFFF, packed >> 32


def group_equal_rows(x: Array, box: Array) -> tuple[Array, Array]:
    """Return an order of the rows that depends on their values alone, and where each new value starts."""
    order, keys = curve_order(x, box)
    same = keys[1:] == keys[:-1]
    tied = np.flatnonzero(same)

    def differ() -> Array:
        unequal = x.take(order[tied], axis=0) != x.take(order[tied + 1], axis=0)
        return unequal @ np.ones(x.shape[1], bool)

    if len(tied) and (unequal := differ()).any():
        run = np.cumsum(np.diff(tied, prepend=-2) > 1)  # the ties that share one key
        pairs = tied[np.bincount(run, unequal)[run] > 0]
        is_mixed = np.zeros(len(x), bool)
        is_mixed[pairs] = is_mixed[pairs + 1] = True
        mixed = np.flatnonzero(is_mixed)
        order[mixed] = order[mixed][np.lexsort([*x.take(order[mixed], axis=0).T, keys[mixed]])]
        same[tied[differ()]] = False
    return order, np.flatnonzero(np.concatenate(([len(x) > 0], ~same)))


def merge(x: Array, counts: Array, box: Array) -> tuple[Array, Array]:
    """Add up the counts of equal rows of `x`, and sort along the curve."""
    return add_runs(x, counts, *group_equal_rows(x, box))


def add_runs(x: Array, counts: Array, order: Array, starts: Array) -> tuple[Array, Array]:
    """Put rows in `order`, and make one row of each run that begins at one of `starts`."""
    firsts = order if len(starts) == len(order) else order[starts]
    x, counts = run_all(lambda pair: pair[0].take(pair[1], axis=0), [(x, firsts), (counts, order)])
    if len(starts) < len(order):
        counts = np.add.reduceat(counts, starts, axis=0)
    return x, counts
