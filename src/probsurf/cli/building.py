"""From options to estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import probsurf
from probsurf.cli.arguments import numbers, pairs, ranges, split
from probsurf.cli.options import Kind, Settings
from probsurf.cli.roles import Roles

_PARAMETERS = {
    "term": "terms",
    "linear": "terms",
    "jobs": "n_jobs",
    "seed": "random_state",
    "neighbors": "n_neighbors",
    "draws": "n_draws",
    "chains": "n_chains",
}
_FAMILIES = {
    "process": "{}KernelProcess",
    "twin": "Twin{}KernelProcess",
    "calibrated": "CalibratedKernelProcess",
    "partition": "PartitionOfUnityClassifier",
}


def _parameters(settings: Settings, roles: Roles) -> dict[str, Any]:
    """Return the settings that were given, as the estimators take them, by flag."""
    given = {
        field.name: value
        for field in fields(settings)
        if (value := getattr(settings, field.name)) is not None
    }
    for name in {"lengthscale", "prior_mean"} & set(given):
        values = numbers(given[name], f"--{name.replace('_', '-')}")
        given[name] = values[0] if len(values) == 1 else values
    for name in {"sensitivity", "specificity"} & set(given):
        values = numbers(given[name].replace("/", ","), f"--{name}")
        if "," in given[name]:
            raise ValueError(
                f"--{name} takes a number such as 0.85, or counts as 85/100, not {given[name]!r}."
            )
        given[name] = values[0] if len(values) == 1 else tuple(values)
    if settings.bounds is not None:
        given["bounds"] = ranges(settings.bounds, "--bounds")
    terms: list[Any] = [
        tuple(roles.input(name, "--term") for name in split(each)) for each in settings.term or ()
    ]
    terms += [probsurf.Linear(roles.input(name, "--linear")) for name in split(settings.linear)]
    given |= dict.fromkeys({"term", "linear"} & set(given), terms)
    if settings.monotone:
        items = [
            item if "=" in item else f"{item}=increasing"
            for each in settings.monotone
            for item in split(each)
        ]
        given["monotone"] = {
            roles.input(name, "--monotone"): way for name, way in pairs(items, "--monotone").items()
        }
    if settings.isotropic in ("yes", "no"):
        given["isotropic"] = settings.isotropic == "yes"
    return given


def build(kinds: Sequence[Kind], settings: Settings, roles: Roles, seen: Mapping[Any, int]) -> dict[str, Any]:
    """Return an estimator of each kind. A setting must apply to at least one of them."""
    classes, positive = roles.classes(seen)
    given, space = _parameters(settings, roles), roles.space()
    models, unused = {}, set(given) - {"seed"}
    for kind in kinds:
        family = _FAMILIES[kind].format("Beta" if len(classes) == 2 else "Dirichlet")
        model = getattr(probsurf, family)(classes=classes, pos_label=positive)
        if roles.options.exposure and kind != "calibrated":
            raise ValueError(f"--exposure does not apply to --model {kind}. Give --model calibrated.")
        if space:
            if kind == "partition":
                raise ValueError("--sphere, --plane, --log and --periodic do not apply to --model partition.")
            model.set_params(space=space)
        used = {name for name in given if _PARAMETERS.get(name, name) in model.get_params()}
        models[str(kind)] = model.set_params(**{_PARAMETERS.get(name, name): given[name] for name in used})
        unused -= used
    if unused:
        raise ValueError(f"--{min(unused).replace('_', '-')} does not apply to --model {' or '.join(kinds)}.")
    return models
