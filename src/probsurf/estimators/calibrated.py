"""The calibrated kernel process."""

from dataclasses import astuple, replace
from typing import Any, Self

import numpy as np

from probsurf.calibrated.calibration import calibrate, update
from probsurf.calibrated.forms import Form
from probsurf.calibrated.inference import Weights
from probsurf.calibrated.member import Member
from probsurf.calibrated.mixture import Calibrated
from probsurf.data.checks import Array, generator, one_of
from probsurf.data.samples import Abridged
from probsurf.estimators.describing import Caution, Shares
from probsurf.estimators.kernel import KernelEstimator
from probsurf.posterior import BetaPosterior, View
from probsurf.posterior.joint import ScoreField
from probsurf.process.priors import empirical
from probsurf.process.variation import correlation_within_places
from probsurf.sums.kernels import NAMES, Kernel, make_kernel

MAX_INPUTS = 250  # each adds hyperparameters and features, so the time grows as the cube
_OUTGROWN = 0.1  # of an input's range


class CalibratedKernelProcess(KernelEstimator):
    """A kernel process whose 95% intervals aim to cover 95% of the truth, with nothing to tune.

    Each class's log odds is a trend plus kernel sums whose weights are fitted, so that it follows edges, peaks
    and slopes. The interval counts overdispersion, the uncertainty of the length scales, and the choice among
    three forms of surface.

    Parameters
    ----------
    kernel : {"auto", "gaussian", "matern52", "matern32", "wendland"}
        "auto" weighs a Matérn 5/2 surface against a Gaussian one.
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
    lengthscale_ : ndarray of shape (d,)
        The distance over which data inform a prediction, as a Gaussian kernel's length scale.
    forms_ : dict
        The posterior share of each form that is in the mixture.

    Examples
    --------
    >>> dose = [[1], [2], [3], [4], [5], [6]]
    >>> model = CalibratedKernelProcess().fit(dose, [0, 2, 5, 11, 17, 20], trials=20)
    >>> model.posterior([[2], [4], [6]]).mean.round(1)
    array([0.1, 0.6, 1. ])
    """

    _keeps_replicates = True

    def __init__(
        self,
        *,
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

    def _far_prior(self) -> Array:
        training = self._training
        correlation = correlation_within_places(training.data, training.space, training.category_sizes)
        return empirical(training.data.totals, training.data.n_places, correlation).counts

    def _fit(self) -> None:
        generator(self.random_state)
        if self.n_features_in_ > MAX_INPUTS:
            raise ValueError(
                f"X has {self.n_features_in_:,} inputs, and the calibrated model's limit is {MAX_INPUTS}. "
                "Use fewer, or the published process, which has no such limit."
            )
        space, data, kernel = self._training.space, self._training.data, None
        if one_of(self.kernel, "kernel", ("auto", *NAMES)) != "auto":
            kernel = make_kernel(self.kernel, len(space.metric.inverse))
        if not len(data):
            raise ValueError(
                "With no trials there is nothing to tune on. BetaKernelProcess can start from a prior."
            )
        assert kernel is None or isinstance(kernel, Kernel)
        self._keep(calibrate(data, space, kernel, self._far_prior(), self._placement()), self._has_clusters())
        if not data.in_memory:  # predictions need the centres alone, so the cluster can go
            self._set_training(replace(self._training, data=Abridged.of(data)))

    def _update(self, before: Self) -> None:
        if self._has_outgrown(before):
            self._fit()
            return
        space, data = before._training.space, self._training.rows  # the hyperparameters belong to the old box
        self._set_training(
            replace(self._training, space=space, data=replace(data, points=space.embed(data.x)))
        )
        self._keep(update(before._model, self._training.data, space, self._far_prior()), self._has_clusters())

    def _has_outgrown(self, before: Self) -> bool:
        """Say whether the data have gone well beyond the box, or gained a category."""
        box = before.bounds_
        beyond = np.abs(self.bounds_ - box).max(axis=1) > _OUTGROWN * np.diff(box)[:, 0]
        return bool(beyond.any()) or self._training.category_sizes != before._training.category_sizes

    def _has_clusters(self) -> bool:
        return any(self._training.data.map(lambda part: bool((part.trials > 1).any())))

    def _keep(self, model: Calibrated, has_clusters: bool) -> None:
        self._model = model
        self.dispersion_ = model.dispersion if has_clusters else 0.0
        self.lengthscale_ = self._training.space.lengthscale(model.metric.scales)
        self.forms_ = {member.form.name: member.share for member in model.members}

    @property
    def algorithm_(self) -> str:
        """The algorithm of the sums that find extrapolated points. The sums over centres are always exact."""
        self.check_fitted()
        return self._model.support.choice(self._model.metric)

    def _posterior(self, x: Array, view: View) -> BetaPosterior:
        alpha, beta, extrapolated = self._model.shapes(self._training.space.embed(x))
        return BetaPosterior(view, extrapolated, alpha, beta, self.dispersion_)

    def _score_field(self) -> ScoreField:
        return self._model

    def tuning(self) -> Shares:
        """Return the share of each form."""
        self.check_fitted()
        return Shares("form", self.forms_)

    def cautions(self) -> list[Caution]:
        """Return a caution if the counts are overdispersed."""
        self.check_fitted()
        text = (
            "Locations that are close together differ by more than chance. "
            "One location may lie well outside the interval for its area."
        )
        return [Caution(text)] if self.dispersion_ > 0.01 else []

    def _facts(self) -> dict[str, Any]:
        return {
            "forms": self.forms_,
            "length_scales": dict(zip(self._training.inputs.names, self.lengthscale_.tolist(), strict=True)),
            "dispersion": self.dispersion_,
        }

    def _state(self) -> dict[str, Any]:
        def plain(m: Member) -> dict[str, Any]:
            form = (
                m.form.name,
                astuple(m.form.kernel),
                m.form.most_centres,
                m.form.relief_scales,
                m.form.relief_centres,
            )
            fields = {
                name: getattr(m, name)
                for name in ("share", "dispersion", "vector", "spread", "centres", "moves")
            }
            return {"form": form, "weights": (m.weights.mean, m.weights.root), "fields": fields}

        model = self._model
        shared = {"offset": model.offset, "points": model.points, "prior": model.prior}
        state = {
            "members": list(map(plain, model.members)),
            "shared": shared,
            "has_clusters": self.dispersion_ > 0,
        }
        return {"format_1": state}

    def _restore(self, state: dict[str, Any]) -> None:
        space, members, state = self._training.space, [], state["format_1"]
        for member in state["members"]:
            name, kernel, *rest = member["form"]
            form = Form(name, Kernel(*kernel), space, *rest)
            members.append(Member(form, weights=Weights(*member["weights"]), **member["fields"]))
        model = Calibrated(members, unit=space.metric, placement=self._placement(), **state["shared"])
        self._keep(model, state["has_clusters"])
