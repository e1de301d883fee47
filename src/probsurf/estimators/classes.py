"""What an outcome's classes must satisfy, and which of them is the positive one."""

from typing import Any

from probsurf.data.checks import Array
from probsurf.data.counts import missing_codes


def positive_position(classes: Array, pos_label: Any, *, binary_only: bool) -> int:
    """Return where the class that results describe is among the classes."""
    labels = classes.tolist()
    if binary_only and len(labels) != 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(labels)} classes: if it holds counts of "
            "successes, give trials; for more classes, use a Dirichlet estimator."
        )
    if pos_label is not None and (len(labels) != 2 or pos_label not in labels):
        raise ValueError(f"pos_label must be one of two classes; it is {pos_label!r}, and they are {labels}.")
    return 1 if pos_label is None else int(labels.index(pos_label))


def check_successes(classes: Array, positive: int, trials: Any) -> None:
    """Refuse successes where the named class that results describe is not the one that they count."""
    labels = classes.tolist()
    if trials is not None and positive == 0 and labels != [0, 1]:
        raise ValueError(
            f"With trials, y counts the second class, {labels[1]!r}, but pos_label is {labels[0]!r}. "
            "List the class that y counts last in classes."
        )


def refuse_missing_codes(classes: Array, totals: Array) -> None:
    """Refuse labels of which some look like codes for a missing answer."""
    if codes := missing_codes(dict(zip(classes.tolist(), totals, strict=True))):
        raise ValueError(
            f"y has a few rows of {codes}. Are they missing values? Then leave those rows out. If they are "
            "classes, list them all in classes."
        )
