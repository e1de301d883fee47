"""What each term of a fitted model found: how large it is, and over what distance it changes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.latent.coefficients import linear_slopes
from probsurf.latent.rows import Rows
from probsurf.latent.surface import Surface
from probsurf.latent.terms import Coefficients, Multilevel, Parabolas, Polynomials, Smooth
from probsurf.latent.terms.mesh import Free
from probsurf.sums import Placement

MATTERS = 0.1  # a size that moves a probability of ½ by 0.025
KINDS = ("slope", "quadratic", "smooth", "rough", "levels", "linear", "monotone")
_MEASURED = 1000  # rows, over which sizes are taken


@dataclass(frozen=True)
class Finding:
    """One of `KINDS` of term, over some of a chart's `parts`.

    `size` is the standard deviation of its fitted log odds over the rows. `ranges` has, for each numeric part, the
    distance in the chart at which its correlation has fallen to 1/e; a slope has none. `change` is the rise of a
    line's slope over the data's range, where there are two classes and no other term adds to that.
    """

    kind: str
    parts: tuple[int, ...]
    size: float
    ranges: tuple[float, ...] = ()
    change: float | None = None
    is_uneven: bool = False
    coefficient: tuple[float, float] | None = None  # a linear term's mean and sd, where there are two classes
    signs: tuple[int, ...] = ()  # of the slopes along a monotone term's first parts


def spread(rows: Rows, values: Array, some: slice = slice(None)) -> float:
    """Return the sd of ``(rows, latent classes)`` values over some rows, each of which counts by its clusters."""
    weights = (rows.trials / np.maximum(rows.cluster, 1))[some]
    weights = weights / weights.sum()
    return float(np.sqrt(weights @ (values - weights @ values) ** 2).mean())


def describe(chart: Chart, surface: Surface, rows: Rows, placement: Placement) -> tuple[Finding, ...]:
    """Return a finding for each part's slope, and for every other term."""
    some = slice(None, None, len(rows) // _MEASURED + 1)
    points, size = rows.points[some], partial(spread, rows, some=some)
    (slopes, *others), numbering = surface.model.terms, surface.numbering
    lines, rises = (
        slopes.features(points, placement).values[:, 1:],
        surface.mean[:, numbering.places[0]].T[1:],
    )
    findings = []
    for g in (g for g in chart.varying_parts if chart.axes[g][0] in slopes.axes):
        axes = np.searchsorted(slopes.axes, chart.axes[g])
        change = float(rises[axes[0], 0] * np.ptp(slopes.basis[axes[0]])) if rises[axes].size == 1 else None
        findings.append(Finding("slope", (g,), size(lines[:, axes] @ rises[axes]), change=change))
    for term, place in zip(others, numbering.places[1:], strict=True):
        if isinstance(term, Coefficients | Free):
            continue
        weights = surface.mean[:, place].T
        if isinstance(term, Parabolas):
            squares = term.features(points, placement).values
            findings += [
                Finding("quadratic", (int(g),), size(squares[:, [j]] * weights[j]))
                for j, g in enumerate(chart.part_of[term.axes])
            ]
            continue
        values = term.combine(points, placement, weights)
        parts, first_axes = np.unique(chart.part_of[term.axes], return_index=True)
        finding = "levels", tuple(parts.tolist()), size(values)
        if isinstance(term, Smooth | Multilevel | Polynomials):
            ranges = tuple(term.ranges[first_axes[first_axes < len(term.ranges)]].tolist())
            findings.append(
                Finding(
                    "rough" if isinstance(term, Multilevel) else "smooth",
                    *finding[1:],
                    ranges,
                    is_uneven=term.is_uneven,
                )
            )
        else:
            findings.append(Finding(*finding))
    for g, (mean, sd) in linear_slopes(chart, surface).items():
        coefficient = (float(mean[0]), float(sd[0])) if len(mean) == 1 else None
        findings.append(
            Finding(
                "linear", (g,), size(points[:, chart.axes[g]] * mean * chart.unit(g)), coefficient=coefficient
            )
        )
    curved = {g for each in findings if each.kind != "slope" and each.size > MATTERS / 2 for g in each.parts}
    return tuple(replace(each, change=None) if each.parts[0] in curved else each for each in findings)


def lengthscales(chart: Chart, findings: tuple[Finding, ...]) -> Array:
    """Return each part's range in X's units: that of its largest term, but at most the data's extent.

    A category's is that of a Gaussian kernel under which two levels are as alike as the model finds them.
    """
    lengths, total = np.ones(len(chart.axes)), sum(each.size**2 for each in findings) + MATTERS**2
    for finding in sorted(findings, key=lambda each: each.size):
        if finding.size > MATTERS:
            lengths[list(finding.parts[: len(finding.ranges)])] = np.minimum(finding.ranges, 1)
    for g in range(len(chart.numeric_parts), len(lengths)):
        share = sum(each.size**2 for each in findings if g in each.parts) / total
        lengths[g] = (1e-6 - np.log1p(-share)) ** -0.5
    return lengths * [chart.unit(g) for g in range(len(lengths))]
