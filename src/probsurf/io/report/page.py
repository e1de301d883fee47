"""The report: one self-contained page."""

import base64
import io
from collections.abc import Iterable, Sequence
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
from probsurf.estimators.summary import describe
from probsurf.io.report import findings
from probsurf.io.report.findings import percent
from probsurf.io.tables.writing import StrPath, check_output
from probsurf.plots.common import shown_data, subject
from probsurf.runtime.atomic import replacing

_FOLDS = 5


def _image(figure: Figure, description: str) -> str:
    figure.savefig(png := io.BytesIO(), dpi=110, bbox_inches="tight")
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [("th", header)] * bool(header) + [("td", row) for row in rows]
    body = "".join(
        "<tr>" + "".join(f"<{tag}>{escape(describe(cell))}</{tag}>" for cell in row) + "</tr>\n"
        for tag, row in lines
    )
    return f"<table>\n{body}</table>"


def _side_by_side(left: str, right: str) -> str:
    return f'<div class="pair"><div>{left}</div><div>{right}</div></div>'


def _checks(check: Check | None, has_counts: bool) -> str:
    if check is None:
        return "<p>The model was not cross-validated: it has too few locations, or its rows are on a cluster.</p>"
    figure = Figure(figsize=(4.2, 4.2), layout="constrained")
    plots.reliability(check, ax=figure.add_subplot())
    rows = [
        ("Log loss (lower is better)", f"{check.log_loss:.4g}"),
        ("Log loss of one overall rate", f"{check.baseline_log_loss:.4g}"),
        ("Brier score (lower is better)", f"{check.brier:.4g}"),
    ]
    if has_counts and check.coverage >= 0:
        rows.append((f"Counts inside their {100 * check.level:g}% intervals", percent(check.coverage)))
    words = (
        f"<p>The locations were split into {_FOLDS} groups, and each group was predicted from the others alone. "
        "In the figure, points near the dashed line mean that predicted rates came true.</p>"
    )
    return _side_by_side(words + _table((), rows), _image(figure, "Observed against predicted proportions"))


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
    return _side_by_side(_table(("Input", "Range"), ranges), _table(("Outcome", "Count", "Share"), counts))


def write_report(
    model: DecidingEstimator,
    output: StrPath,
    *,
    title: str | None = None,
    t: float | None = None,
    level: float = 0.95,
    **view: Any,
) -> None:
    """Write a page with the estimate, cautions, cross-validated checks, the data and the settings.

    `t` adds the chance that the probability exceeds it. `label`, `inputs` and `at` are as in
    `probsurf.plots.overview`. Cross-validation fits the model five more times.
    """
    model.check_fitted()
    check_output(output, [])
    data, is_binary = model.training_.data, len(model.classes_) == 2
    if not len(data):
        raise ValueError("The model has no data to report on.")
    figure = plots.overview(model, t=t, level=level, **view)
    check = (
        check_model(model, n_splits=_FOLDS, level=level)
        if data.in_memory and data.n_places >= _FOLDS
        else None
    )
    about = (
        f"Probability of “{subject(model, model.view_of())}”" if is_binary else "Probability of each class"
    )
    if figure.axes[0].images:
        caption = "Markers show where there are data. Grey areas have next to no data nearby. "
        caption += f"The wider the {100 * level:g}% interval, the less is known."
    else:
        caption = f"The line is the estimate, and the band is its {100 * level:g}% interval. "
        caption += "It is dotted where there are next to no data."
        caption += " In each panel the other inputs are held at typical values." * (model.n_features_in_ > 1)
    page = Template(files("probsurf.io.report").joinpath("page.html").read_text(encoding="utf-8")).substitute(
        title=escape(title or about),
        lead=escape(findings.lead(model)),
        figure=_image(figure, about),
        caption=caption,
        cautions="".join(f"<li>{escape(each)}</li>" for each in findings.cautions(model, check)),
        checks=_checks(check, data.totals.sum() > 1.5 * len(data)),
        data=_data(model),
        settings=_table(
            (), ((name.replace("_", " "), value) for name, value in model.summary().facts.items())
        ),
        version=__version__,
    )
    with replacing(output) as draft:
        draft.write_text(page, encoding="utf-8")
