"""A fitted model in a few lines."""

from typing import Any

import numpy as np

from probsurf.estimators.training import Training

_CRS_SHOWN = 60  # characters; a well-known text runs to hundreds


class Lines(list[str]):
    """A fact that takes a line for each item."""


class Summary(str):
    """The text of a summary. `facts` holds the same as plain data, ready for JSON."""

    facts: dict[str, Any]

    @classmethod
    def of(cls, facts: dict[str, Any]) -> "Summary":
        """Lay out facts, of which ``model`` is the title."""
        rows = {key.replace("_", " "): describe(value) for key, value in facts.items() if key != "model"}
        width = max(map(len, rows))
        rows = {key: text.replace("\n", "\n" + " " * (width + 4)) for key, text in rows.items()}
        summary = cls(
            "\n".join([facts["model"], *(f"  {key:<{width}}  {text}" for key, text in rows.items())])
        )
        summary.facts = facts
        return summary

    def __repr__(self) -> str:
        return str(self)


def data_facts(training: Training, labels: list[Any], positive: int) -> dict[str, Any]:
    """Return what every kind of model says of its data."""
    inputs, data = training.inputs, training.data
    facts: dict[str, Any] = {"inputs": list(inputs.names)}
    if spaces := [part for part in training.space.parts if part.kind != "line"]:
        names = [" and ".join(inputs.names[j] for j in part.columns) for part in spaces]
        kinds = [f"period {part.period:g}" if part.period else part.kind for part in spaces]
        facts["spaces"] = dict(zip(names, kinds, strict=True))
    facts |= {"crs": crs[:_CRS_SHOWN]} if (crs := training.named_crs) else {}
    facts |= {"locations": data.n_places, "trials": float(data.totals.sum())}
    facts["counts"] = dict(zip(map(str, labels), data.totals.tolist(), strict=True))
    return facts | ({"positive_class": str(labels[positive])} if len(labels) == 2 else {})


def describe(value: Any) -> str:
    """Return one fact as short text."""
    match value:
        case dict():
            return ", ".join(f"{key}: {describe(item)}" for key, item in value.items())
        case Lines():
            return "\n".join(value)
        case list():
            return ", ".join(map(describe, value))
        case bool():
            return "yes" if value else "no"
        case int() | float() if abs(value) >= 1000 or value == np.floor(value):
            return f"{value:,.0f}"
        case np.datetime64():
            return str(np.datetime_as_string(value, "auto"))
        case float() if 0.999 < value < 1.001:  # such as R-hat, which must not pass for exactly 1
            return f"{value:.4f}"
        case float():
            return f"{value:.4g}"
    return str(value)
