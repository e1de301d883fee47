"""From the text of options to values, models and messages."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from probsurf.io.tables.header import position


def say(*lines: str) -> None:
    """Tell the user something, on standard error, so that standard output stays a clean table."""
    for line in lines:
        print(line, file=sys.stderr)


def split(text: str | None) -> list[str]:
    """Return the items of a list with commas. An item that has a comma goes in double quotes."""
    items = next(csv.reader([text or ""], skipinitialspace=True))
    return [item.strip() for item in items if item.strip()]


def pairs(items: Sequence[str], flag: str) -> dict[str, str]:
    """Return the ``NAME=VALUE`` items of a flag that can be repeated."""
    for item in items:
        if "=" not in item:
            raise ValueError(f"{flag} takes NAME=VALUE, not {item!r}.")
    return {name.strip(): value.strip() for name, value in (item.split("=", 1) for item in items)}


def numbers(text: str, flag: str) -> list[float]:
    """Return a list of numbers with commas."""
    try:
        return [float(item) for item in split(text)]
    except ValueError:
        raise ValueError(f"{flag} takes numbers, not {text!r}.") from None


def open_model(model: Path, output: Path | None, *inputs: Path | None, **settings: Any) -> Any:
    """Load a model, once the output is known not to be one of the inputs."""
    from probsurf.estimators.loading import load
    from probsurf.io.tables.writing import check_output

    check_output(output, [model, *inputs])
    return load(model, **{name: value for name, value in settings.items() if value is not None})


def held_at(model: Any, items: tuple[str, ...]) -> dict[str, str]:
    """Return the items of ``--at``, with the model's own spelling of each input and category."""
    from probsurf.io.tables.labels import label_key

    inputs, held = model.training_.inputs, {}
    for name, value in pairs(items, "--at").items():
        j = position(inputs.names, name, "The model")
        labels = list(map(str, inputs.categories.get(j, ())))
        alike = [label for label in labels if label_key(label) == label_key(value)]
        held[inputs.names[j]] = alike[0] if len(alike) == 1 else value
    return held


def find_label(text: str | None, labels: Sequence[Any], flag: str) -> Any:
    """Return the label that the user means, if any."""
    from probsurf.io.tables.labels import label_key

    if text is None:
        return None
    for label in sorted(labels, key=lambda label: label != text):
        if label_key(label) == label_key(text):
            return label
    raise ValueError(f"{flag} is {text!r}, but the classes are {list(labels)}.")


def ranges(text: str, flag: str) -> list[list[float]]:
    """Return the ranges of ``low:high,low:high``."""
    found = [numbers(ends.replace(":", ","), flag) for ends in split(text)]
    if {len(ends) for ends in found} != {2}:
        raise ValueError(f"{flag} takes low:high for each input, not {text!r}.")
    return found
