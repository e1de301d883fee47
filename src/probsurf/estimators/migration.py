"""Bringing the content of an older model file up to the present format."""

from typing import Any

import numpy as np

from probsurf.data.inputs import Inputs
from probsurf.data.space import Part, Space
from probsurf.partition.sampling import Run
from probsurf.process.priors import smoothed_proportions
from probsurf.sums.lattice import Lattice

Content = dict[str, Any]


def migrate(content: Content, version: int) -> Content:
    """Return the content of a file of any `version` as this release would have written it."""
    return _from_format_1(content) if version == 1 else content


def _from_format_1(content: Content) -> Content:
    """Name the fields that format 1 held by position."""
    kind, state = content["estimator"], content["state"]
    if kind == "CalibratedKernelProcess":
        state = {"format_1": state}
    elif kind == "PartitionOfUnityClassifier":
        state = _partition_state(state)
    else:
        grids = {name: _grid(*fields) for name, fields in state["grids"].items()}
        state = state | {"grids": grids, "empirical": _empirical(state["correlation"], content["data"])}
    kept = {
        name: value for name, value in content.items() if name not in ("inputs", "space", "data", "source")
    }
    return kept | {"training": _training(content), "state": state}


def _training(content: Content) -> Content:
    parts, box, units, centres = content["space"]
    counted, backend, outcome = content["source"]
    data, whole = content["data"], None
    if data["whole"] is not None:
        n_locations, totals = data["whole"]
        whole = {"n_rows": n_locations, "n_places": n_locations, "totals": totals}
    parts = tuple(Part(kind=kind, columns=columns, period=period) for kind, columns, period in parts)
    return {
        "inputs": Inputs(**content["inputs"]),
        "space": Space(
            parts=parts,
            box=box,
            units=units,
            centres=centres,
            least=np.ones(len(parts)),
            gaps=np.ones(len(parts)),
        ),
        "x": data["x"],
        "counts": data["counts"],
        "replicate": None,  # equal rows were merged, so each counts as a cluster of people
        "exposure": None,
        "whole": whole,
        "counted": counted,
        "backend": backend,
        "outcome": outcome,
        "in_words": False,
        "crs": None,
    }


def _empirical(correlation: float | None, data: Content) -> Content | None:
    """Return the empirical prior that format 1 left to be worked out from the correlation, by its formula."""
    if correlation is None:
        return None
    n_locations, totals = data["whole"] or (len(data["counts"]), data["counts"].sum(axis=0))
    p = smoothed_proportions(totals)
    strength = max(min(0.5 / max(correlation, 1e-300) - 0.5, 2 / p.min()), 0.5, 0.1 / (1 - p.max()))
    ignorance = float(np.exp(-(min(totals.sum() / 20, n_locations / 4) ** 2)))
    return {"strength": float(strength ** (1 - ignorance) * len(totals) ** ignorance), "ignorance": ignorance}


def _grid(density: Any, first: Any, values: Any, error_bound: float, points: Any, columns: Any) -> Content:
    return {
        "lattice": Lattice(density=density, first=first, values=values),
        "error_bound": error_bound,
        "stray_points": points,
        "stray_columns": columns,
    }


def _candidate(basis: str, degree: int, alpha: float) -> Content:
    return {"basis": basis, "degree": degree, "alpha": alpha}


def _partition_state(state: Content) -> Content:
    draws, rhat, ess = state["run"]
    return {
        "chosen": _candidate(*state["chosen"]),
        "evidence": [
            {"candidate": _candidate(*key), "log_evidence": value} for key, value in state["evidence"].items()
        ],
        "sampler": state["sampler"],
        "run": Run(draws=draws, rhat=rhat, ess=ess),
        "finer": [],
    }
