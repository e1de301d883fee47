"""A table of crossings, for each level of the categories."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from probsurf.data.checks import Array, one_of
from probsurf.decisions.crossings import Crossing
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.io.tables.writing import apart_from

MAX_GROUPS = 1000


def crossing_table(
    model: DecidingEstimator,
    targets: Sequence[float] = (0.5,),
    *,
    at: Mapping[Any, Any] | None = None,
    baseline: Mapping[Any, Any] | None = None,
    kind: str = "ratio",
    level: float = 0.95,
    **options: Any,
) -> dict[str, Array]:
    """Return columns with a row for each of the `targets`, and for each level of the categories that `at` leaves free.

    Parameters
    ----------
    baseline : dict, optional
        Adds each crossing's `kind` of comparison, "ratio" or "difference", with the one that has these values instead.
    **options
        As for ``crossing``: ``relative``, ``window``, ``label``, ``n_draws`` and ``random_state``.
    """
    inputs, held = model.training_.inputs, model.training_.held(at)
    free = {j: labels for j, labels in inputs.categories.items() if j not in held}
    if (n_groups := prod(map(len, free.values()))) > MAX_GROUPS:
        raise ValueError(
            f"There are {n_groups:,} groups, and the limit is {MAX_GROUPS:,}. Hold a category with at."
        )
    one_of(kind, "kind", ("ratio", "difference"))
    rows = [
        (dict(zip(free, labels, strict=True)), target)
        for labels in product(*free.values())
        for target in targets
    ]

    def found(other: Mapping[Any, Any]) -> list[Crossing]:
        return [model.crossing(target, {**(at or {}), **group, **other}, **options) for group, target in rows]

    def described(crossings: list[Crossing], name: str, prefix: str) -> dict[str, Array]:
        lower, upper = map(np.array, zip(*(each.interval(level) for each in crossings), strict=True))
        return {
            name: np.array([each.estimate for each in crossings]),
            f"{prefix}lower": lower,
            f"{prefix}upper": upper,
        }

    crossings = found({})
    results = {"target": np.array([target for _, target in rows], float)} | described(
        crossings, "estimate", ""
    )
    results["never"] = np.array([each.never for each in crossings])
    if baseline:
        pairs = zip(crossings, found(baseline), strict=True)
        results |= described([a / b if kind == "ratio" else a - b for a, b in pairs], kind, f"{kind}_")
    own = {inputs.names[j]: np.array([group[j] for group, _ in rows]) for j in free}
    return apart_from(own, results) | results
