"""What a model file may hold of a calibrated model, and the checks that its parts fit each other."""

import numpy as np

from probsurf.data.fields import POSITIVE, checked_array, checked_number, expect
from probsurf.data.metric import Metric
from probsurf.data.space import Part
from probsurf.latent.basis import Numbering, sparse_axes
from probsurf.latent.chart import Chart
from probsurf.latent.description import KINDS, Finding
from probsurf.latent.drawn import Drawn
from probsurf.latent.evidence import Model
from probsurf.latent.fitted import Calibrated, Parameters
from probsurf.latent.likelihood import Likelihood
from probsurf.latent.neighbourhoods import Neighbourhood
from probsurf.latent.surface import Surface
from probsurf.latent.terms import (
    Coefficients,
    Effects,
    Multilevel,
    Parabolas,
    Polynomials,
    Slopes,
    Smooth,
    Term,
    Trend,
)
from probsurf.latent.terms.legendre import MOST_DEGREES, Expansion, orders_up_to
from probsurf.latent.terms.mesh import Direction, Free, Mesh
from probsurf.latent.terms.smooth import Centres
from probsurf.latent.terms.splines import Splines
from probsurf.latent.terms.unevenness import n_cosines
from probsurf.latent.warps import Warp
from probsurf.posterior.recording import Recording
from probsurf.sums.kernels import NAMES, Kernel

CLASSES = (
    *(Calibrated, Chart, Warp, Finding, Neighbourhood, Surface, Numbering, Model, Likelihood, Recording),
    *(Slopes, Parabolas, Coefficients, Smooth, Centres, Kernel, Metric, Multilevel, Effects, Splines),
    *(Polynomials, Expansion, Drawn, Parameters, Free, Mesh, Direction),
)


def _check_chart(chart: Chart, parts: tuple[Part, ...]) -> None:
    expect(chart.space.parts == parts, "The chart", "has other parts than the data")
    n_columns = sum(len(part.columns) for part in parts)
    checked_array(chart.space.box, "The chart's box of inputs", (n_columns, 2))
    checked_array(chart.space.units, "The chart's units", (len(parts),), low=POSITIVE)
    checked_array(chart.space.centres, "The chart's centres", (len(parts), 3))
    checked_array(chart.space.least, "The chart's least values", (len(parts),), low=POSITIVE)
    checked_array(chart.space.gaps, "The chart's gaps", (len(parts),), low=POSITIVE)
    expect([parts[g].kind == "sphere" for g in chart.regions], "The chart's regions", "must be spheres")
    checked_array(chart.box, "The chart's box", (chart.n_numeric, 2))
    for g, warp in chart.warps.items():
        expect(parts[g].kind == "line", "A warp", "must be of a line")
        checked_number(warp.centre, "A warp's centre")
        checked_number(warp.width, "A warp's width", low=POSITIVE)
        checked_array(
            warp.values, "A warp's values", checked_array(warp.knots, "A warp's knots", (None,)).shape
        )
        expect(len(warp.knots) > 1 and (np.diff(warp.knots) > 0).all(), "A warp's knots", "must ascend")


def _check_parameters(term: Term, n_even: int, n_axes: int) -> None:
    for each in term.parameters, term.basis.parameters:
        n = len(checked_array(each, "A term's parameters", (None,), low=-50, high=50))
        expect(
            n == n_even or (n_axes <= 3 and n == n_even + n_cosines(n_axes)),
            "A term's parameters",
            f"are {n} in number",
        )


def _check_splines(splines: Splines, n_axes: int) -> None:
    checked_number(splines.n_categories, "A term's categories among its axes", low=0, high=n_axes, whole=True)
    checked_number(splines.degree, "A term's degree", low=2, high=3, whole=True)
    checked_array(
        splines.spacing, "A term's spacing along its axes", (n_axes - splines.n_categories,), low=POSITIVE
    )
    n = len(checked_array(splines.keys, "A term's keys", (None,), "i", low=0))
    starts = checked_array(splines.starts, "A term's starts", (None,), "i")
    is_cut = len(starts) > 1 and starts[0] == 0 and starts[-1] == n and (np.diff(starts) >= 0).all()
    expect(is_cut, "A term's starts", "must cut its keys into levels")


def _check_mesh(mesh: Mesh, chart: Chart) -> None:
    expect(len(mesh.monotone) in (1, 2), "A mesh", "must have one or two monotone directions")
    for each in mesh.directions:
        checked_number(each.axis, "A mesh's axis", low=0, high=len(chart.part_of) - 1, whole=True)
        checked_number(each.size, "A mesh's size", low=1, high=1e6, whole=True)
        expect(
            each.is_category == (each.axis >= chart.n_numeric),
            "A mesh's direction",
            "must be of its axis's kind",
        )


def _check_polynomials(term: Polynomials, chart: Chart) -> None:
    _check_term(term.basis.levels, chart)
    n_numeric = len(term.axes) - len(term.basis.levels.axes)
    expect(
        np.array_equal(term.axes[n_numeric:], term.basis.levels.axes),
        "A term's axes",
        "must end with its levels'",
    )
    checked_number(n_numeric, "A term's numeric axes", low=1, high=len(MOST_DEGREES))
    checked_array(term.basis.box, "A term's box along its axes", (n_numeric, 2))
    checked_number(term.basis.degree, "A term's degree", low=0, high=MOST_DEGREES[n_numeric - 1], whole=True)
    n_factors = checked_array(term.basis.loadings, "A term's loadings", (None, None)).shape[1]
    checked_number(term.basis.information, "A term's information", low=0)
    checked_array(term.parameters, "A term's parameters", (2 + n_factors,), low=-50, high=50)
    most = len(orders_up_to(n_numeric, MOST_DEGREES[n_numeric - 1]))
    expect(len(term.basis.loadings) <= most, "A term's loadings", "are more than its polynomials")


def _check_term(term: Term, chart: Chart) -> None:
    n_axes = len(checked_array(term.axes, "A term's axes", (None,), "i", low=0, high=len(chart.part_of) - 1))
    match term:
        case Trend():
            checked_array(term.basis, "The slopes' basis along their axes", (n_axes, 2))
            checked_array(term.parameters, "The slopes' parameters", (n_axes,), high=50)
            checked_array(term.usual, "The slopes' usual sizes", (n_axes,), low=POSITIVE)
            if isinstance(term, Parabolas):
                checked_array(term.centre, "The parabolas' centre along their axes", (n_axes,))
                checked_array(term.sd, "The parabolas' sd", (n_axes,), low=POSITIVE)
        case Coefficients():
            checked_array(term.basis, "The coefficients' basis along their axes", (2, n_axes))
            checked_array(term.basis[1], "The coefficients' sds", (n_axes,), low=POSITIVE)
            checked_array(term.parameters, "The coefficients' parameters", (0,))
        case Free():
            _check_mesh(term.basis, chart)
            checked_array(term.parameters, "A term's parameters", (1,), low=-50, high=50)
        case Smooth():
            ends = checked_array(term.ends, "A term's ends", (None,), "i", low=1)
            expect(
                len(ends) and ends[-1] == n_axes and (np.diff(ends) > 0).all(),
                "A term's ends",
                "must cut its axes into parts",
            )
            expect(np.array_equal(term.basis.metric.ends, ends), "A term's metric", "must have its ends")
            checked_array(term.basis.metric.scales, "A term's scales", ends.shape, low=POSITIVE)
            checked_array(term.basis.points, "A term's points", (None, n_axes))
            checked_number(term.basis.kernel.code, "A term's kernel", low=0, high=len(NAMES) - 1, whole=True)
            checked_number(term.least_amplitude, "A term's least amplitude", low=0)
            _check_parameters(term, 1 + len(ends), n_axes)
        case Multilevel():
            _check_splines(term.basis, n_axes)
            _check_parameters(term, 3, len(term.basis.spacing))
        case Polynomials():
            _check_polynomials(term, chart)
        case _:
            _check_splines(term.basis, n_axes)
            checked_array(term.parameters, "A term's parameters", (1,), low=-50, high=50)


def _check_recording(recording: Recording) -> None:
    expect(
        0 <= recording.floor < recording.ceiling <= 1 and recording.positive in (0, 1),
        "The recording",
        "is not a test's",
    )
    for shapes in recording.priors:
        checked_array(np.array(shapes), "The recording's prior", (2,), low=POSITIVE)


def _check_surface(surface: Surface, chart: Chart, n_latent: int) -> None:
    terms = surface.model.terms
    expect(isinstance(terms[0], Slopes), "The terms", "must start with the slopes")
    for term in terms:
        _check_term(term, chart)
    checked_array(surface.model.offset, "The offset", (n_latent,))
    likelihood = surface.model.likelihood
    checked_number(likelihood.held, "The likelihood's held dispersion", low=0, high=1)
    _check_recording(recording := likelihood.recording)
    is_dispersed = checked_number(likelihood.usual_cluster, "The likelihood's usual cluster", low=1) > 1
    checked_array(likelihood.parameters, "The likelihood's parameters", (int(is_dispersed),))
    checked_array(surface.limit_sds, "The recording's sds", (len(recording.priors),), low=0)
    n_sparse, numbering = sum(term.n_weights for term in terms if term.is_sparse), surface.numbering
    supports = checked_array(numbering.supports, "The supports", (2, len(sparse_axes(terms)), n_sparse))
    expect(supports[0] < supports[1], "The supports", "must be boxes")
    right = Numbering.of(terms, supports)
    is_right = (numbering.sizes, numbering.is_sparse) == (right.sizes, right.is_sparse)
    expect(is_right, "The numbering's sizes", "must match the terms' points and keys")
    tree = numbering.tree
    checked_array(surface.mean, "The weights' mean", (n_latent, len(tree.rank)))
    checked_array(surface.shifts, "The weights' shifts", (n_latent, len(tree.rank), None))
    checked_array(surface.panels, "The factor's panels", (n_latent, int(tree.panels[-1])))


def _check_draws(model: Drawn) -> None:
    _check_recording(model.parameters.recording)
    checked_number(model.parameters.dispersion, "The dispersion", low=0, high=1)
    n = checked_array(model.parameters.limits, "The draws' limits", (2, None), low=0, high=1).shape[1]
    expect(n > 1 and len(model.meshes) == len(model.mesh_weights), "The meshes", "must each have draws")
    for mesh, weights in zip(model.meshes, model.mesh_weights, strict=True):
        _check_mesh(mesh, model.chart)
        checked_array(weights, "A mesh's weights", (mesh.n_weights, n))
    if model.surface:
        checked_array(model.scores, "The draws' scores", (len(model.surface.limit_sds), n))
        meshes = tuple(term.basis for term in model.surface.model.terms if isinstance(term, Free))
        expect(meshes == model.meshes, "The meshes", "must be the surface's")
    else:
        expect(len(model.meshes), "The meshes", "are missing")


def check(model: Calibrated | Drawn, parts: tuple[Part, ...], n_latent: int) -> Calibrated | Drawn:
    """Return a model from a file, if it is one that a fit to data with these parts could have given."""
    _check_chart(chart := model.chart, parts)
    if isinstance(model, Calibrated) or model.surface:
        assert model.surface
        _check_surface(model.surface, chart, n_latent)
    if isinstance(model, Drawn):
        expect(n_latent == 1, "A model of draws", "must have two classes")
        _check_draws(model)
    for each in model.neighbourhoods:
        n_axes = len(
            checked_array(each.axes, "A neighbourhood's axes", (None,), "i", low=0, high=chart.n_numeric - 1)
        )
        checked_array(each.scales, "A neighbourhood's scales along its axes", (n_axes,), low=POSITIVE)
        checked_array(each.points, "A neighbourhood's points", (None, n_axes))
    for finding in model.findings:
        expect(
            finding.kind in KINDS and all(0 <= g < len(parts) for g in finding.parts),
            "A finding",
            "must be of a term",
        )
        for value in finding.size, *finding.ranges:
            checked_number(value, "A finding's size or range", low=0)
    return model
