"""A fitted model in a few lines."""

from typing import Any

import numpy as np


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
