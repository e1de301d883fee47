"""Carrying over the surface of a format-1 calibrated model that was fitted on a cluster, and so has no rows.

That surface is evaluated at the file's sample of places. The model is then fitted to the counts that it expects
there, with as many trials in all as the cluster had.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logit

from probsurf.data.checks import Array
from probsurf.data.fields import expect
from probsurf.data.metric import Metric
from probsurf.data.reductions import total
from probsurf.data.samples import Abridged
from probsurf.data.space import Space
from probsurf.latent.calibration import calibrate, refit
from probsurf.latent.fitted import Calibrated
from probsurf.latent.likelihood import Likelihood
from probsurf.latent.rows import latent_classes
from probsurf.latent.specification import Specification
from probsurf.posterior import View
from probsurf.sums import Placement
from probsurf.sums.dense import weights
from probsurf.sums.kernels import GAUSSIAN, Kernel

# Constants of format 1
_INTERCEPT_SD, _TREND_RANGE, _LOG_AMPLITUDE_SD, _JITTER = 1.5, 0.75, 0.7, 1e-9
_CORRECTIONS = 3  # a fit shrinks what it is given, so what it falls short by is added back this many times
_LARGEST_CORRECTION = 0.5  # log odds


def _kernel_sum(x: Array, centres: Array, metric: Metric, kernel: Kernel, coefficients: Array) -> Array:
    """Return a format-1 term, whose ``(classes, centres)`` coefficients are of whitened kernel weights."""
    expect(
        centres.shape == (coefficients.shape[1], x.shape[1]), "A term's centres", "do not match its weights"
    )
    root = np.linalg.cholesky(weights(centres, centres, metric, kernel)[0] + _JITTER * np.eye(len(centres)))
    return weights(x, centres, metric, kernel)[0] @ solve_triangular(root.T, coefficients.T)


def _log_odds(member: dict[str, Any], space: Space, points: Array) -> Array:
    """Return one form's mean log odds, less the offset.

    Its vector holds the dispersion, each slope's log sd, each term's log length scales and log amplitude, and last
    the weights of the first term's log amplitude field.
    """
    name, kernel, _, field_scales, field_centres = member["form"]
    vector, mean, unit = member["fields"]["vector"], member["weights"][0], space.metric
    slots = [(slice(None), unit)] * (name != "additive")
    for part, start, end in (
        zip(space.parts, unit.starts, unit.ends, strict=True) if len(space.parts) > 1 else ()
    ):
        slots.append(
            (slice(start, end), Metric(np.ones(1), np.array([end - start]), int(part.kind == "category")))
        )
    at = used = 1 + unit.n_numeric
    trend = np.clip(points[:, : unit.n_numeric] - 0.5, -_TREND_RANGE, _TREND_RANGE) * np.exp(vector[1:at])
    log_odds = _INTERCEPT_SD * mean[:, 0] + trend @ mean[:, 1:at].T
    for k, ((axes, metric), centres) in enumerate(zip(slots, member["fields"]["centres"], strict=True)):
        *scales, amplitude = np.exp(vector[at : at + len(metric.ends) + 1])
        own = mean[:, used : used + len(centres)]
        term = amplitude * _kernel_sum(
            points[:, axes], centres, metric.scaled(np.array(scales)), Kernel(*kernel), own
        )
        if k == 0 and field_centres is not None:
            field = _kernel_sum(
                points,
                field_centres,
                unit.scaled(field_scales),
                Kernel(GAUSSIAN),
                vector[None, -len(field_centres) :],
            )
            term *= np.exp(_LOG_AMPLITUDE_SD * field)
        log_odds, at, used = log_odds + term, at + len(metric.ends) + 1, used + len(centres)
    return log_odds


def carry_over(
    state: dict[str, Any], data: Abridged, space: Space, category_sizes: Sequence[int], placement: Placement
) -> Calibrated:
    """Return a model with the surface and the dispersion that a format-1 `state` has."""
    members, some, n_classes = state["members"], data.some, len(data.totals)
    p = total(
        m["fields"]["share"] * expit(state["shared"]["offset"] + _log_odds(m, space, some.points))
        for m in members
    )
    rho = sum(m["fields"]["share"] * m["fields"]["dispersion"] for m in members) * state["has_clusters"]
    trials = some.trials / (1 + max(data.totals.sum() / len(data) - 1, 0) * rho)

    def expected(log_odds: Array) -> Any:
        shares = expit(np.hstack([-log_odds, log_odds]) if n_classes == 2 else log_odds)
        return replace(some, counts=trials[:, None] * shares / shares.sum(axis=1, keepdims=True))

    wanted = logit(np.clip(p if n_classes == 2 else p / p.sum(axis=1, keepdims=True), 1e-15, 1 - 1e-15))
    given, model = (
        wanted,
        calibrate(expected(wanted), space.parts, category_sizes, Specification(), placement),
    )
    for _ in range(_CORRECTIONS):
        found = model.posterior(some.x, View(range(some.counts.shape[1])), 1, placement)
        alpha, beta = found.alpha, found.beta
        shortfall = wanted - np.log(alpha / beta)[:, latent_classes(n_classes)]
        given = given + np.clip(shortfall, -_LARGEST_CORRECTION, _LARGEST_CORRECTION)
        model = refit(model, expected(given), category_sizes, placement)
    likelihood = (
        replace(Likelihood.dispersed(data.totals.sum() / len(data)), parameters=logit([rho]))
        if rho > 0
        else Likelihood(np.empty(0))
    )
    return replace(
        model, surface=replace(model.surface, model=replace(model.surface.model, likelihood=likelihood))
    )
