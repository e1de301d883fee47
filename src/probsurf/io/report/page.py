"""The report: one self-contained page."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from matplotlib.figure import Figure

from probsurf import __version__, plots
from probsurf.checking.diagnostics import Check, check_model
from probsurf.data.boxes import extremes
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import coordinates
from probsurf.estimators.summary import describe
from probsurf.io.maps.outlines import Outlines, file_of
from probsurf.io.maps.regions import average_regions
from probsurf.io.report import estimates, findings
from probsurf.io.report.atlas import Atlas
from probsurf.io.report.findings import percent
from probsurf.io.report.markup import image, side_by_side, table
from probsurf.io.tables.writing import StrPath, check_output
from probsurf.plots.common import shown_data, subject
from probsurf.plots.curves import slice_panels
from probsurf.runtime.atomic import replacing

_FOLDS, _MOST_EFFECTS = 5, 12


def _effects(model: DecidingEstimator, level: float, label: Any) -> str:
    """Return the effects of the inputs that a map does not show, and any odds ratios."""
    place, parts = coordinates(model), []
    if others := [j for j in range(model.n_features_in_) if place and j not in place][:_MOST_EFFECTS]:
        figure = Figure(layout="constrained")
        plots.slices(model, inputs=others, level=level, label=label, ax=slice_panels(figure, len(others)))
        parts += [
            image(figure, "The effect of each input"),
            "<p>In each panel the other inputs are averaged over the data.</p>",
        ]
    if ratios := model.odds_ratios(level):
        rows = ((name, *(f"{value:.3g}" for value in values)) for name, values in ratios.items())
        parts.append(table(("Input or level", "Odds ratio", f"{100 * level:g}% from", "to"), rows))
    return "<h2>Effects</h2>" + "".join(parts) if parts else ""


def _checks(model: DecidingEstimator, check: Check | None, has_counts: bool) -> str:
    if check is None:
        return "<p>The model was not cross-validated: it has too few locations, or its rows are on a cluster.</p>"
    figure = Figure(figsize=(4.2, 4.2), layout="constrained")
    plots.reliability(check, ax=figure.add_subplot())
    rows = [
        ("Log loss (lower is better)", f"{check.log_loss:.4g}"),
        ("Log loss of one overall rate", f"{check.baseline_log_loss:.4g}"),
        ("Brier score (lower is better)", f"{check.brier:.4g}"),
    ]
    if check.auc >= 0:
        rows.append(("AUC (0.5 is chance, 1 is perfect)", f"{check.auc:.3f}"))
    if has_counts and check.coverage >= 0:
        rows.append((f"Counts inside their {100 * check.level:g}% intervals", percent(check.coverage)))
    words = (
        f"<p>The locations were split into {_FOLDS} groups, and each group was predicted from the others alone. "
        "In the figure, points near the dashed line mean that predicted rates came true.</p>"
    )
    page = side_by_side(words + table((), rows), image(figure, "Observed against predicted proportions"))
    if coordinates(model) and len(model.classes_) == 2:
        figure = Figure(figsize=(6.5, 4.6), layout="constrained")
        plots.residuals(model, check, ax=figure.add_subplot())
        page += "<p>Where the held-out predictions erred. A patch of one colour is a pattern that the model misses.</p>"
        page += image(figure, "A map of observed less predicted proportions")
    return page


def _data(model: DecidingEstimator) -> str:
    inputs, data = model.training_.inputs, model.training_.data
    ends = inputs.decode(extremes(model.training_.rows.x if data.in_memory else shown_data(model).x).T)
    ranges = [
        (
            name,
            f"{len(inputs.categories[j])} categories"
            if j in inputs.categories
            else f"{describe(low)} to {describe(high)}",
        )
        for j, (name, (low, high)) in enumerate(ends.items())
    ]
    view = model.view()
    names = [subject(model, replace(view, positive=s)) for s in range(len(view.classes))]
    counts = [
        (name, n, percent(n / data.totals.sum())) for name, n in zip(names, data.totals.tolist(), strict=True)
    ]
    return side_by_side(table(("Input", "Range"), ranges), table(("Outcome", "Count", "Share"), counts))


def write_report(
    model: DecidingEstimator,
    output: StrPath,
    *,
    title: str | None = None,
    outcome: str | None = None,
    t: float | None = None,
    level: float = 0.95,
    rasters: Mapping[str, StrPath] | None = None,
    mask: Any = None,
    regions: Any = None,
    by: str | None = None,
    weights: StrPath | None = None,
    drop_missing: bool = False,
    extrapolate: bool = False,
    **view: Any,
) -> None:
    """Write a page with the estimate, cautions, cross-validated checks, the data and the settings.

    Cross-validation fits the model five more times.

    Parameters
    ----------
    outcome : str, optional
        What is counted, in words, such as "stunting".
    t : float, optional
        Adds the chance that the probability exceeds it.
    rasters, mask, extrapolate
        As for `predict_raster`. The map then has the real covariates.
    regions, by, weights, drop_missing
        As for `average_regions`. They add a map and a table of the regions, which are also the mask by default.
    **view
        `label`, `inputs`, `at` and `window`, as in `probsurf.plots.overview`.
    """
    model.check_fitted()
    check_output(output, [weights, *(rasters or {}).values(), file_of(mask), file_of(regions)])
    if regions is None and (by or weights):
        raise ValueError("by and weights apply to regions, so give those too.")
    if outcome:
        (model := copy(model)).name_outcome(outcome, in_words=True)
    data, training, label, at = model.training_.data, model.training_, view.get("label"), view.get("at")
    if not len(data):
        raise ValueError("The model has no data to report on.")
    has_one_class, found, atlas = len(model.classes_) == 2 or label is not None, None, None
    free = set(range(model.n_features_in_)) - {*training.place, *training.held(at)}
    is_of_levels = bool(free) and free <= set(training.inputs.categories)
    if regions is not None:
        found = average_regions(
            model,
            regions,
            by,
            rasters=rasters,
            weights=weights,
            at=at,
            drop_missing=drop_missing,
            extrapolate=extrapolate,
        )
    outlines = Outlines.read(mask) if mask is not None else found.outlines if found else None
    if (
        rasters
        or outlines
        or (training.place and has_one_class and not is_of_levels and view.get("inputs") is None)
    ):
        atlas = Atlas.of(
            model, rasters, outlines, at=at, label=label, window=view.get("window"), extrapolate=extrapolate
        )
    estimate = (
        estimates.maps(atlas, t, level, at)
        if atlas
        else estimates.overview(model, t, level, view) + estimates.crossings(model, t, level)
    )
    check = (
        check_model(model, n_splits=_FOLDS, level=level)
        if data.in_memory and data.n_places >= _FOLDS
        else None
    )
    about = (
        f"Probability of “{subject(model, model.view_of(label))}”"
        if has_one_class
        else "Probability of each class"
    )
    page = Template(files("probsurf.io.report").joinpath("page.html").read_text(encoding="utf-8")).substitute(
        title=escape(title or about),
        lead=escape(findings.lead(model)),
        estimate=estimate + estimates.shapes(model, t),
        regions=estimates.regions(atlas, found, weights is not None, t, level) if atlas and found else "",
        cautions="".join(
            f"<li>{escape(each)}</li>"
            for each in findings.cautions(model, check, atlas.posterior if atlas else None)
        ),
        effects=_effects(model, level, label),
        checks=_checks(model, check, data.totals.sum() > 1.5 * len(data)),
        data=_data(model),
        settings=table(
            (), ((name.replace("_", " "), value) for name, value in model.summary().facts.items())
        ),
        version=__version__,
    )
    with replacing(output) as draft:
        draft.write_text(page, encoding="utf-8")
