"""What every estimator shares: the door, labels, the summary and the model file."""

import os
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from probsurf.data.boxes import read_bounds
from probsurf.data.checks import Array, per_row, probability
from probsurf.data.counts import NO_TRIALS, read_outcome
from probsurf.data.inputs import Table, is_lazy
from probsurf.data.labels import distinct, positions
from probsurf.data.locations import Locations, locate
from probsurf.data.space import read_inputs
from probsurf.estimators import saving
from probsurf.estimators.classes import check_successes, positive_position, refuse_missing_codes
from probsurf.estimators.describing import Caution, LossCurve, Shares
from probsurf.estimators.recoding import settings_for_recoded
from probsurf.estimators.settings import binding, own_copies
from probsurf.estimators.summary import Summary, data_facts
from probsurf.estimators.training import Training
from probsurf.partition.topology import Topology
from probsurf.posterior import DrawBlock, Posterior, View
from probsurf.posterior.recording import read_exposure
from probsurf.runtime.threads import use_threads


class Estimator(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """A scikit-learn classifier that also has a posterior.

    Figures, files, checks and commands read a model through `training_`, `encode`, `view`, `posterior_at` and
    the other members without an underscore. They work on encoded inputs: floats, with a code for each category.
    """

    # With metadata routing on, trials go wherever y goes: without them y means something else.
    __metadata_request__fit: ClassVar = {"trials": True}
    __metadata_request__score: ClassVar = {"trials": True}

    bounds: Any
    classes: Any
    n_jobs: int | None
    threshold: float
    _binary_only = False
    _describes_every_class = False
    _takes_exposure = False
    _keeps_replicates = False  # whether rows of several trials at one place stay apart

    @abstractmethod
    def _fit(self) -> None:
        """Fit to ``self._training``."""

    @abstractmethod
    def _posterior(self, x: Array, view: View) -> Posterior:
        """Return the posterior at encoded inputs."""

    @abstractmethod
    def _surfaces(self, x: Array, n_draws: int, rng: np.random.Generator, view: View) -> Iterator[DrawBlock]:
        """Yield joint draws at encoded inputs, a block at a time."""

    @abstractmethod
    def _facts(self) -> dict[str, Any]:
        """Return this kind of model's lines of the summary."""

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """Return what `_fit` learned, by name: plain data, finite arrays and `modelfile.DATACLASSES`."""

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None:
        """Take back what `_state` returned, checking each field as `probsurf.data.fields` does."""

    @abstractmethod
    def tuning(self) -> Shares | LossCurve:
        """Return what tuning weighed, for `probsurf.plots.tuning_curve`."""

    def cautions(self) -> list[Caution]:
        """Return the weaknesses of this fit that only its kind of model knows, for the report."""
        self.check_fitted()
        return []

    def boundary_shapes(self, threshold: float | None = None) -> Topology | None:
        """Return the posterior of the boundary's shape, for a model that can certify it."""
        return None

    def odds_ratios(self, level: float) -> dict[str, tuple[float, ...]]:
        """Return a few coefficients as odds ratios with their intervals, for the report. Most models have none."""
        self.check_fitted()
        return {}

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # scikit-learn reads the signature at every call, which a small fit would feel.
        return list(super()._get_param_names())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self._binary_only
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_training")

    def check_fitted(self) -> None:
        """Raise ``NotFittedError`` unless the model is fitted."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def training_(self) -> Training:
        """The data of the fit: what the inputs are, their space, and the encoded rows with their counts."""
        self.check_fitted()
        return self._training

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Run a fit on this model's threads. If it fails or is interrupted, the model stays as it was.

        The fit sees copies of the settings, so that nothing it keeps changes with the caller's lists and arrays.
        """
        before, given = dict(self.__dict__), self.get_params(deep=False)
        try:
            self.__dict__.update(own_copies(given))
            with use_threads(self.n_jobs):
                yield
            self._settings = self.get_params(deep=False)
            self.__dict__.update(given)
        except BaseException:
            self.__dict__ = before
            raise

    def fit(self, X: Any, y: Any, trials: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or data frame, shape (n, d)
            The inputs, in any units. Rows with equal inputs are merged, except that the calibrated model keeps
            those of several trials apart, as replicates.
        y : array, shape (n,) or (n, q)
            Labels, successes (with `trials`), or a table of counts with a column for each class.
        trials : number or array of shape (n,), optional
            The trials behind each count of successes.
        sample_weight : array of shape (n,), optional
            Multiplies each row's counts.
        """
        return self._fitted_to(X, y, trials, sample_weight, None)

    def _fitted_to(self, X: Any, y: Any, trials: Any, sample_weight: Any, exposure: Any) -> Self:
        with self._changing():
            self.set_params(**settings_for_recoded(self.get_params(deep=False), y, trials))
            self._begin(X, y, trials, sample_weight, self.classes, exposure)
            if not len(self._training.data):
                raise ValueError(NO_TRIALS)
            self._fit()
            if self._training.unlocated.any():
                trials = self._training.rows.trials[self._training.unlocated].sum()
                warnings.warn(
                    f"{trials:,.0f} trials are at exactly (0, 0), far from all the other sites, and are probably "
                    "unlocated. They are in the fit, but do not set a map's extent.",
                    stacklevel=3,
                )
        return self

    def _begin(
        self,
        X: Any,
        y: Any,
        trials: Any,
        sample_weight: Any,
        classes: Any,
        exposure: Any,
        allow_empty: bool = False,
    ) -> None:
        """Take the first data through the door."""
        probability(self.threshold, "threshold")
        if not is_lazy(X):
            training = self._read_in_memory(X, y, trials, sample_weight, classes, exposure, allow_empty)
        elif exposure is None:
            training = self._read_on_cluster(X, y, trials, sample_weight, classes)
        else:
            raise ValueError("exposure needs the data in memory, not in Dask.")
        check_successes(self.classes_, self._positive, trials)
        if classes is None and not training.counted:
            refuse_missing_codes(self.classes_, training.data.totals)
        self._set_training(training)

    def _read_in_memory(
        self, X: Any, y: Any, trials: Any, sample_weight: Any, classes: Any, exposure: Any, allow_empty: bool
    ) -> Training:
        table = self._read_table(X, reset=True, allow_empty=allow_empty)
        inputs, parts, x = read_inputs(table, getattr(self, "space", None))
        outcome = read_outcome(y, trials, sample_weight, classes, len(x), replicates=self._keeps_replicates)
        self._set_classes(outcome.classes)
        space, data = locate(
            x, outcome.counts, parts, self._bounds(), outcome.replicate, self._read_exposure(exposure, len(x))
        )
        name = getattr(y, "name", None)
        return Training(inputs, space, data, outcome.counted, table.backend, name and str(name))

    def _read_exposure(self, exposure: Any, n_rows: int) -> Array | None:
        if exposure is None:
            return None
        if not self._takes_exposure or len(self.classes_) > 2:
            raise ValueError("exposure applies to the calibrated model, with two classes.")
        return read_exposure(exposure, n_rows)

    @property
    def describes_the_records(self) -> bool:
        """Whether the posterior is of a recorded success, and not of the truth behind pools or an imperfect test."""
        self.check_fitted()
        return True

    def _read_on_cluster(self, X: Any, y: Any, trials: Any, sample_weight: Any, classes: Any) -> Training:
        raise ValueError(
            f"{type(self).__name__} needs the data in memory. Dask inputs need a full kernel process."
        )

    def with_data(
        self, X: Any, y: Any, trials: Any = None, sample_weight: Any = None, exposure: Any = None
    ) -> Self:
        """Return a clone that has checked the arguments of `fit`, and holds them. Only its `refitted` predict."""
        other = clone(self)
        with other._changing():
            other._begin(X, y, trials, sample_weight, other.classes, exposure)
        return other

    def as_rows(self, X: Any, y: Any, trials: Any, sample_weight: Any, exposure: Any) -> Locations:
        """Return the arguments of `fit` encoded, but neither merged nor sorted."""
        x = self.encode(X)
        outcome = read_outcome(
            y, trials, sample_weight, self.classes_, len(x), replicates=self._keeps_replicates
        )
        return Locations(
            x,
            self._training.space.embed(x),
            outcome.counts,
            0,
            outcome.replicate,
            self._read_exposure(exposure, len(x)),
        )

    def refitted(self, rows: Locations) -> Self:
        """Return a copy that is fitted, and tuned, to some of the rows of `training_`."""
        other, old = copy(self), self.training_
        other.set_params(**binding(self._settings))
        with other._changing():
            space, data = locate(
                rows.x, rows.counts, old.space.parts, other._bounds(), rows.replicate, rows.exposure
            )
            other._set_training(replace(old, space=space, data=data))
            other._fit()
        return other

    def _bounds(self) -> Array | None:
        return None if self.bounds is None else read_bounds(self.bounds, self.n_features_in_)

    def _set_classes(self, classes: Array) -> None:
        self._positive = positive_position(
            classes, getattr(self, "pos_label", None), binary_only=self._binary_only
        )
        self.classes_ = classes

    def _set_training(self, training: Training) -> None:
        self._training, self.bounds_ = training, training.space.box

    def name_outcome(self, name: str | None, *, in_words: bool = False) -> None:
        """Name y for figures. `in_words` says that the name is of the positive class, such as "stunting"."""
        self._training = replace(self.training_, outcome=name, is_in_words=in_words)

    def name_crs(self, crs: str | None) -> None:
        """Say which coordinate system the place is in. `probsurf.io.set_crs` checks it first."""
        self._training = replace(self.training_, named_crs=crs)

    def _read_table(self, X: Any, *, reset: bool = False, allow_empty: bool = False) -> Table:
        if isinstance(X, Table):  # from our own readers, which pick columns by name
            if reset:
                self.n_features_in_ = len(X.columns)
                self.feature_names_in_ = np.array(X.names, dtype=object)
            return X
        X = X.compute() if is_lazy(X) else X  # only `fit` and `posterior` leave their input on a cluster
        table = Table.read(X, allow_empty=allow_empty)
        has_names = table.names or hasattr(self, "feature_names_in_")
        if reset or has_names or len(table.columns) != self.n_features_in_:
            named = X if table.names else np.empty((0, len(table.columns)))
            validate_data(self, named, reset=reset, skip_check_array=True)
        return table

    def encode(self, X: Any) -> Array:
        """Check the rows of X, and return them encoded."""
        self.check_fitted()
        return self._training.wrap(self._training.inputs.encode(self._read_table(X)))

    def view(self, X: Any = None) -> View:
        """Return the classes that `posterior` describes, with results in the data-frame library of X."""
        self.check_fitted()
        one = len(self.classes_) == 2 and not self._describes_every_class
        backend = nw.from_native(X).implementation.value if nw.dependencies.is_into_dataframe(X) else None
        return View(self.classes_.tolist(), self._positive if one else None, backend, self.n_jobs)

    def view_of(self, label: Any = None) -> View:
        """Return the view of one class: `label`, or the positive one of two."""
        view = self.view()
        labels = list(view.classes)
        if label not in labels and (label is not None or len(labels) > 2):
            raise ValueError(f"label must name one of the classes {labels}, not {label!r}.")
        return replace(view, positive=self._positive if label is None else labels.index(label))

    def posterior_at(self, x: Array, view: View) -> Posterior:
        """Return the posterior at encoded inputs, which come from `encode` or through `Training.wrap`."""
        with use_threads(self.n_jobs):
            posterior = self._posterior(x, view)
        if self._training.inputs.categories:
            posterior.extrapolated |= self._training.inputs.unseen(x)
        return posterior

    def posterior(self, X: Any) -> Posterior:
        """Return the posterior of the probability at each row of X."""
        return self.posterior_at(self.encode(X), self.view(X))

    def predict_proba(self, X: Any) -> Array:
        """Return the posterior mean of each class, ``(n, q)``, in the order of `classes_`."""
        return self.posterior_at(self.encode(X), replace(self.view(), positive=None)).mean

    def predict(self, X: Any) -> Array:
        """Return the positive class where its mean exceeds `threshold`; with more classes, the likeliest."""
        position = self.decide(self.predict_proba(X))
        return self.classes_[position]

    def decide(self, means: Array) -> Array:
        """Return the position in `classes_` that `predict` picks, for each row of every class's means."""
        if means.shape[1] > 2:
            return means.argmax(axis=1)
        above = means[:, self._positive] > probability(self.threshold, "threshold")
        return np.where(above, self._positive, 1 - self._positive)

    def score(self, X: Any, y: Any, trials: Any = None, sample_weight: Any = None) -> float:
        """Return the share of trials whose class `predict` gets right. To compare fits, see `count_scorer`."""
        predicted = self.decide(self.predict_proba(X))
        labels = np.asarray(y)
        if trials is None and labels.size == len(predicted):
            self.refuse_bare_successes(labels := labels.ravel())
            weights = per_row(1 if sample_weight is None else sample_weight, "sample_weight", len(labels))
            return float(np.average(positions(labels, self.classes_) == predicted, weights=weights))
        check_successes(self.classes_, self._positive, trials)
        counts = read_outcome(y, trials, sample_weight, self.classes_, len(predicted)).counts
        return float(counts[np.arange(len(counts)), predicted].sum() / counts.sum())

    def refuse_bare_successes(self, labels: Array) -> None:
        """Refuse a y that may be successes whose trials were lost on the way."""
        found = distinct(labels, "y")
        if self.classes_.tolist() == [0, 1] and (self._training.counted or not set(found) <= {0, 1}):
            raise ValueError(
                "y may be counts of successes, but came without trials, which scikit-learn does not pass to score. "
                "Give trials (trials=1 for labels), or use probsurf.count_table(successes, trials) as y."
            )

    def summary(self) -> Summary:
        """Return the data, the settings and what was learned, as text."""
        about_data = data_facts(self.training_, self.classes_.tolist(), self._positive)
        return Summary.of({"model": type(self).__name__} | about_data | self._facts())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, for `probsurf.load`. The file holds the training data."""
        self.check_fitted()
        saving.write(self, path)
