"""The calibrated kernel process."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from probsurf.data.boxes import bulk_box
from probsurf.data.checks import Array, generator
from probsurf.data.fields import checked_number
from probsurf.data.locations import Locations
from probsurf.data.samples import Abridged
from probsurf.decisions.estimates import Estimates
from probsurf.estimators.carrying import carry_over
from probsurf.estimators.coefficients import coefficients_of
from probsurf.estimators.describing import Caution, Shares
from probsurf.estimators.formula import read_specification
from probsurf.estimators.kernel import KernelEstimator
from probsurf.estimators.summary import Lines
from probsurf.estimators.terms import describe_limits, fitted_term
from probsurf.latent import stored
from probsurf.latent.calibration import calibrate, is_direct, update
from probsurf.latent.description import lengthscales
from probsurf.latent.drawn import Drawn
from probsurf.latent.fitted import Calibrated, Scores
from probsurf.latent.monotone.fitting import fit_monotone
from probsurf.latent.monotone.trends import contrary_columns
from probsurf.posterior import DrawBlock, Posterior, View
from probsurf.posterior.joint import ScoreField
from probsurf.posterior.recording import Recording
from probsurf.runtime.threads import use_threads

MAX_INPUTS = 250  # each adds hyperparameters and features, so the time grows as the cube
# `partial_fit` retunes once the data have grown by this factor, so all its tuning costs about five final fits.
_GROWTH = 1.25
_FEW_LEVELS = 30  # so few say little of the next one, which therefore calls for retuning
_MOST_LISTED = 30  # levels, in a report's table
_OUTGROWN = 0.1  # of an input's range
_NOTABLE_DISPERSION = 0.01  # it doubles the variance of a count of 100 trials


class CalibratedKernelProcess(KernelEstimator):
    """A model whose 95% intervals aim to cover 95% of the truth, with nothing to tune.

    Each class's log odds is a sum of Gaussian terms: a trend, a smooth or rough field for each place, a curve or an
    effect for each other input, and the interactions that the evidence supports. The interval counts
    overdispersion, detail too fine to be estimated, and the uncertainty of the terms' sizes and ranges.

    Parameters
    ----------
    terms : "auto" or list
        In a list, a column gives a curve, or an effect for each level. A tuple of columns gives a surface over them;
        with a category among them, one for each level, shrunk to a shared one. `Linear` gives a slope. Columns that
        no term names have no effect.
    dispersion : "auto" or float
        The correlation between two trials at one place. 0 says that the counts are binomial.
    sensitivity, specificity : float or (correct, tested)
        Of an imperfect test. Results describe the true probability, and `predictive` the test's results. Counts from
        a validation study are combined with what the data say, and their uncertainty widens the intervals.
    floor, ceiling : float or "auto"
        The least and the greatest chance of a success, such as a guess rate or natural mortality. Results describe the
        recorded probability, which lies between them.
    monotone : dict, optional
        ``{column: "increasing"}``, or ``"decreasing"``. The mean, the quantiles and every joint draw are monotone in
        that column, also beyond the data.
    kernel : {"auto", "gaussian", "matern52", "matern32", "wendland"}
        Of the smooth terms. "auto" is the Gaussian or, if the evidence allows where a term is uneven, Matérn 5/2.
    random_state : int, Generator or None
        The fit itself is deterministic. This seeds `average`, `crossing` and `boundary` unless they are given
        their own.
    bounds, space, threshold, classes, pos_label, algorithm, device, n_jobs
        As in `BetaKernelProcess`.

    Attributes
    ----------
    dispersion_ : float
        The correlation between two trials at one place, beyond what the surface explains. It is 0 where no
        location has more than one trial.
    floor_, ceiling_ : float
        The least and the greatest chance of a recorded success, as given or as learned.
    terms_ : list of FittedTerm
        What the model found, the largest first.
    lengthscale_ : ndarray of shape (d,)
        The range of each input's largest term, as a Gaussian kernel's length scale, but at most the input's extent.
    converged_ : bool
        Whether the fit settled. If it did not, `fit` also warns.

    Examples
    --------
    >>> dose = [[1], [2], [3], [4], [5], [6]]
    >>> model = CalibratedKernelProcess().fit(dose, [0, 2, 5, 11, 17, 20], trials=20)
    >>> model.posterior([[2], [4], [6]]).mean.round(1)
    array([0.1, 0.6, 1. ])
    """

    __metadata_request__fit: ClassVar = {"trials": True, "exposure": True}
    __metadata_request__partial_fit: ClassVar = {"trials": True, "exposure": True}
    _keeps_replicates = _takes_exposure = True

    def __init__(
        self,
        *,
        terms: Any = "auto",
        dispersion: float | str = "auto",
        sensitivity: float | tuple[float, float] = 1.0,
        specificity: float | tuple[float, float] = 1.0,
        floor: float | str = 0.0,
        ceiling: float | str = 1.0,
        monotone: Any = None,
        kernel: str = "auto",
        bounds: Any = None,
        space: Any = None,
        threshold: float = 0.5,
        classes: Any = None,
        pos_label: Any = None,
        algorithm: str = "auto",
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.terms = terms
        self.dispersion = dispersion
        self.sensitivity = sensitivity
        self.specificity = specificity
        self.floor = floor
        self.ceiling = ceiling
        self.monotone = monotone
        self.kernel = kernel
        self.bounds = bounds
        self.space = space
        self.threshold = threshold
        self.classes = classes
        self.pos_label = pos_label
        self.algorithm = algorithm
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, trials: Any = None, sample_weight: Any = None, exposure: Any = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or data frame, shape (n, d)
            The inputs, in any units.
        y : array, shape (n,) or (n, q)
            Labels, successes (with `trials`), or a table of counts with a column for each class.
        trials : number or array of shape (n,), optional
            The trials behind each count of successes.
        sample_weight : array of shape (n,), optional
            Multiplies each row's counts.
        exposure : number or array of shape (n,), optional
            A pool's size or a visit's effort: a trial succeeds with the chance 1 − (1 − p)^exposure. Results describe
            an exposure of 1.
        """
        return self._fitted_to(X, y, trials, sample_weight, exposure)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        trials: Any = None,
        sample_weight: Any = None,
        classes: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Add data. The model retunes once they have grown by a quarter, or no longer suit what it has learned."""
        return self._added(X, y, trials, sample_weight, classes, exposure)

    @property
    def describes_the_records(self) -> bool:
        """Whether the posterior is of a recorded success, and not of the truth behind pools or an imperfect test."""
        data, recording = self.training_.data, self._model.parameters.recording
        return is_direct(data, Recording() if recording.is_described else recording)

    def monotone_columns(self) -> dict[int, int]:
        """Return the columns along which the positive class's probability only rises, as 1, or only falls, as −1."""
        parts = self.training_.space.parts
        return {
            parts[g].columns[0]: sign * (2 * self._positive - 1)
            for finding in self._model.findings
            for g, sign in zip(finding.parts, finding.signs, strict=False)
        }

    def _fit(self) -> None:
        generator(self.random_state)
        if self.n_features_in_ > MAX_INPUTS:
            raise ValueError(
                f"X has {self.n_features_in_:,} inputs, and the calibrated model's limit is {MAX_INPUTS}. "
                "Use fewer, or the published process, which has no such limit."
            )
        space, data = self._training.space, self._training.data
        specification = read_specification(
            self.get_params(), self._training, len(self.classes_), self._positive
        )
        if not len(data):
            raise ValueError(
                "With no trials there is nothing to tune on. BetaKernelProcess can start from a prior."
            )
        fitting = fit_monotone if specification.monotone else calibrate
        model = fitting(data, space.parts, self._training.category_sizes, specification, self._placement())
        if isinstance(model, Calibrated) and specification.recording.is_described:
            model = Drawn.of(model)
        self._keep(model, self._amounts())
        self._warn_unless_converged()
        self._warn_of_contrary_trends()
        if not data.in_memory:  # predictions need the weights alone, so the cluster can go
            self._set_training(replace(self._training, data=Abridged.of(data)))

    def _amounts(self) -> dict[str, float]:
        """Return the measures of the data whose growth calls for retuning."""
        data, sizes = self._training.data, self._training.category_sizes
        amounts = {"rows": len(data), "trials": float(data.totals.sum()), "rarest": float(data.totals.min())}
        return amounts | {f"levels {k}": size for k, size in enumerate(sizes)}

    def _update(self, before: Self) -> None:
        if isinstance(before._model, Drawn):
            self._fit()
            return
        box, amounts = before._model.chart.space.box, self._amounts()
        numeric = [j for j in range(len(box)) if j not in self._training.inputs.categories]
        is_beyond = np.abs(bulk_box(self._training.rows.x) - box).max(axis=1) > _OUTGROWN * np.diff(box)[:, 0]
        has_grown = is_beyond[numeric].any() or any(
            amounts[name] > then * (1 if name.startswith("levels") and then < _FEW_LEVELS else _GROWTH)
            for name, then in before._tuned_at.items()
        )
        sizes = self._training.category_sizes
        if has_grown or not (model := update(before._model, self._training.data, sizes, self._placement())):
            self._fit()
            return
        self._keep(model, before._tuned_at)
        self._warn_unless_converged()

    def _warn_unless_converged(self) -> None:
        if not self.converged_:
            warnings.warn(
                "The calibrated model's fit did not converge, so its estimates and intervals may be off. "
                "Check it with probsurf.diagnostics.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _warn_of_contrary_trends(self) -> None:
        signs, posterior_at = self.monotone_columns(), partial(self._posterior, view=self.view())
        for j in contrary_columns(self._training.data, signs, self._positive, posterior_at):
            name, way = self._training.inputs.names[j], "fall" if signs[j] > 0 else "rise"
            warnings.warn(
                f"The data {way} with {name!r}, against monotone. Check its direction, and the class counted.",
                stacklevel=5,
            )

    def _keep(self, model: Calibrated | Drawn, tuned_at: dict[str, float]) -> None:
        self._model, self._tuned_at, chart = model, tuned_at, model.chart
        self.dispersion_, self.converged_ = model.parameters.dispersion, model.converged
        self.floor_, self.ceiling_ = np.median(model.parameters.limits, axis=1).tolist()
        self.lengthscale_ = chart.space.lengthscale(lengthscales(chart, model.findings) / chart.space.units)
        terms = [
            fitted_term(finding, chart, self._training.inputs, 2 * self._positive - 1)
            for finding in model.findings
        ]
        self.terms_ = sorted(terms, key=lambda term: -term.size)

    @property
    def algorithm_(self) -> str:
        """The algorithm of the sums that find extrapolated points. The sums over centres are always exact."""
        self.check_fitted()
        largest = max(self._model.neighbourhoods, key=lambda each: len(each.points), default=None)
        return largest.sums(self._placement()).choice(largest.metric) if largest else "exact"

    def _posterior(self, x: Array, view: View) -> Posterior:
        return self._model.posterior(x, view, self._positive, self._placement())

    def _surfaces(self, x: Array, n_draws: int, rng: np.random.Generator, view: View) -> Iterator[DrawBlock]:
        if isinstance(self._model, Drawn):
            return self._model.joint_draws(x, n_draws, rng, view, self._placement())
        return super()._surfaces(x, n_draws, rng, view)

    def _score_points(self, x: Array) -> Array:
        return self._model.chart.points(x)

    def _score_field(self) -> ScoreField:
        assert isinstance(self._model, Calibrated)
        return Scores(self._model.surface, self._placement())

    def coefficients(self, *, n_draws: int = 4000, random_state: Any = None) -> Estimates:
        """Return log odds ratios: for one unit of each `Linear` input, and for each level against its category's first.

        The result's `names` are such as ``rain``, ``sex=m`` and, for a natural log, ``log(dose)``. A time's unit is
        the second. If a category interacts, its levels' log odds are averaged over the training rows. With more than
        two classes, each class's odds are against the rest.
        """
        view, rng = self.view(), self._generator(random_state)
        with use_threads(self.n_jobs):
            return coefficients_of(self._model, self._training, view, n_draws, rng, self._placement())

    def odds_ratios(self, level: float) -> dict[str, tuple[float, ...]]:
        """Return the odds ratios of two classes, if the coefficients are few enough to read."""
        sizes, kinds = self.training_.category_sizes, {term.kind for term in self.terms_}
        if len(self.classes_) > 2 or sum(sizes) > _MOST_LISTED or not kinds & {"linear", "levels"}:
            return {}
        found = self.coefficients(random_state=0)
        return dict(
            zip(found.names.tolist(), map(tuple, np.exp([found.mean, *found.interval(level)]).T), strict=True)
        )

    def tuning(self) -> Shares:
        """Return each term's share of the fitted log odds' variance."""
        self.check_fitted()
        total, shares = sum(term.size**2 for term in self.terms_) or 1, dict[str, float]()
        for term in self.terms_[:12]:
            name = f"{', '.join(term.inputs)}\n{term.kind}"
            shares[name] = shares.get(name, 0) + term.size**2 / total
        return Shares("term", shares, "share of the log odds' variance")

    def cautions(self) -> list[Caution]:
        """Return a caution if the fit did not converge, and if the counts are overdispersed."""
        self.check_fitted()
        unsettled = Caution(
            "The fit stopped before it had settled, so the figures may be off.", pressing=True
        )
        dispersed = Caution(
            "Locations that are close together differ by more than chance. "
            "One location may lie well outside the interval for its area."
        )
        corrected = Caution(
            "The estimate is for one individual, and allows for pools or a test's errors. "
            "It is not the share of positive tests."
        )
        return (
            [unsettled] * (not self.converged_)
            + [corrected] * (not self.describes_the_records)
            + [dispersed] * (self.dispersion_ > _NOTABLE_DISPERSION)
        )

    def _facts(self) -> dict[str, Any]:
        data, facts = self._training.data, describe_limits(self._model.parameters)
        if isinstance(data, Locations) and data.exposure is not None:
            facts["exposure"] = f"{data.exposure.min():g} to {data.exposure.max():g}; results are for 1"
        return facts | {
            "terms": Lines(
                [*map(str, self.terms_), "(a size is the term's standard deviation, in log odds)"]
            ),
            "dispersion": self.dispersion_,
            "converged": self.converged_,
        }

    def _state(self) -> dict[str, Any]:
        return {"model": self._model, "tuned_at": self._tuned_at}

    def _restore(self, state: dict[str, Any]) -> None:
        data, space = self._training.data, self._training.space
        if "format_1" not in state:
            n_latent = len(self.classes_) if len(self.classes_) > 2 else 1
            tuned_at = {name: checked_number(state["tuned_at"][name], name) for name in self._amounts()}
            self._keep(stored.check(state["model"], space.parts, n_latent), tuned_at)
        elif isinstance(data, Abridged):
            sizes = self._training.category_sizes
            self._keep(carry_over(state["format_1"], data, space, sizes, self._placement()), self._amounts())
        else:
            self._fit()
