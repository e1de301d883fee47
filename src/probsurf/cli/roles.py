"""From the options that name columns to the arguments of ``fit``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import probsurf
from probsurf.cli.arguments import find_label, numbers, pairs, split
from probsurf.cli.options import Columns
from probsurf.data.counts import MAX_UNDECLARED, missing_codes
from probsurf.data.places import place_columns
from probsurf.data.space import Part
from probsurf.io.tables.header import position
from probsurf.io.tables.labels import BOOLEANS, label_key
from probsurf.io.tables.rows import Column, Rows


def _has_stray_answers(keys: set[str]) -> bool:
    """Say whether a yes and a no come with other spellings of them, or with marks such as "?"."""
    answers = {word for pair in BOOLEANS for word in pair} | {"y", "n", "t", "f"}
    strays = [keys - set(pair) for pair in (*BOOLEANS, ("n", "y")) if set(pair) < keys]
    are_words = not keys >= {"0", "1"}  # beside which a number is a code for a missing answer

    def is_stray(label: str) -> bool:
        return label in answers or not any(map(str.isalpha if are_words else str.isalnum, label))

    return any(all(map(is_stray, stray)) for stray in strays)


@dataclass(frozen=True)
class Roles:
    """The columns' roles, checked."""

    options: Columns

    def __post_init__(self) -> None:
        o = self.options
        n_ways = sum(map(bool, (o.successes or o.trials, o.label, o.counts)))
        if n_ways != 1 or bool(o.successes) != bool(o.trials):
            raise ValueError(
                "Give the outcome in one way: --successes with --trials, or --label, or --counts. Counts with no "
                "number of trials, such as animals in a trap, need a Poisson model, which probsurf is not."
            )
        if o.counts and len(split(o.counts)) < 2:
            raise ValueError("--counts needs a column for each class, so at least two.")
        if o.classes and not o.label:
            raise ValueError("--classes goes with --label.")
        if not self.inputs:
            raise ValueError("--inputs names no column.")

    @property
    def inputs(self) -> list[str]:
        """The inputs' names."""
        return split(self.options.inputs)

    @property
    def outcome(self) -> list[str]:
        """The names of the columns that make y."""
        return split(self.options.counts) or [self.options.successes or self.options.label or ""]

    def input(self, name: str, flag: str) -> str:
        """Return the input that a flag names, as --inputs spells it."""
        return self.inputs[position(self.inputs, name, f"{flag} takes inputs, but --inputs")]

    @property
    def categories(self) -> list[str]:
        """The inputs that --category names."""
        return [self.input(name, "--category") for name in split(self.options.category)]

    @property
    def rasters(self) -> dict[str, str]:
        """The file of each input that comes from a raster."""
        return {
            self.input(name, "--raster"): path
            for name, path in pairs(self.options.raster, "--raster").items()
        }

    @property
    def place(self) -> list[str]:
        """The east and north inputs, or nothing."""
        tied = [key for key, kind in self.space().items() if kind in ("sphere", "plane")]
        parts = [Part("plane", tuple(map(self.inputs.index, names))) for names in tied]
        return [self.inputs[j] for j in place_columns(parts, self.inputs)]

    def space(self) -> dict[Any, Any]:
        """Return the estimator's `space`, short of the categories, which the table itself marks."""
        o = self.options
        space: dict[Any, Any] = {
            tuple(self.input(name, f"--{kind}") for name in split(names)): kind
            for kind, names in (("sphere", o.sphere), ("plane", o.plane), ("log", o.log))
            if names
        }
        periodic = [item for items in o.periodic for item in split(items)]
        for name, period in pairs(periodic, "--periodic").items():
            space[self.input(name, "--periodic")] = probsurf.Periodic(*numbers(period or "0", "--periodic"))
        return space

    def columns(self) -> list[Column]:
        """Return what to read."""
        o = self.options
        columns = [
            Column(name, "label" if name in self.categories else "any")
            for name in self.inputs
            if name not in self.rasters
        ]
        columns += [
            Column(name, "label", split(o.classes)) if o.label else Column(name, "count")
            for name in self.outcome
        ]
        columns += [Column(o.trials, "count")] if o.trials else []
        return columns + [Column(name, "number") for name in (o.weights, o.exposure) if name]

    def arguments(self) -> dict[str, Any]:
        """Return the columns behind each argument of ``fit``."""
        y = self.outcome if self.options.counts else self.outcome[0]
        return {
            "X": self.inputs,
            "y": y,
            "trials": self.options.trials or (),
            "sample_weight": self.options.weights or (),
            "exposure": self.options.exposure or (),
        }

    def data(self, rows: Rows) -> tuple[Any, ...]:
        """Return the arguments of ``fit``."""
        o = self.options
        y = (
            np.column_stack([rows.values[name] for name in self.outcome])
            if o.counts
            else rows.values[self.outcome[0]]
        )
        exposure = [rows.values[o.exposure]] if o.exposure else []
        return (
            rows.table(self.inputs),
            y,
            rows.values.get(o.trials or ""),
            rows.values.get(o.weights or ""),
            *exposure,
        )

    def classes(self, seen: Mapping[Any, int]) -> tuple[list[Any], Any]:
        """Return the classes and the positive one, given how often each label was seen."""
        o = self.options
        classes: list[Any] = split(o.classes or o.counts)
        if not classes:
            classes = (
                sorted(seen, key=lambda c: label_key(c) if isinstance(c, str) else c) if o.label else [0, 1]
            )
        keys = {label_key(label) for label in classes}
        pair = next((pair for pair in BOOLEANS if keys <= set(pair)), None)
        if len(classes) == 1:
            if pair is None:
                raise ValueError(
                    f"The column {o.label!r} has the one label {classes[0]!r}. Name them all with --classes."
                )
            classes = [0, 1] if pair == BOOLEANS[0] else list(pair)
        if not o.classes and len(classes) > MAX_UNDECLARED and isinstance(classes[0], int):
            raise ValueError(
                f"The column {o.label!r} has {len(classes)} different whole numbers. Are they counts? Then use "
                "--successes and --trials. If they are labels, list them in --classes. Counts with no number of "
                "trials are outside probsurf."
            )
        if len(classes) > 2:
            if o.label and not o.classes and _has_stray_answers(keys):
                raise ValueError(
                    f"The column {o.label!r} looks like yes and no, but has the labels {classes[:8]}. Spell the two "
                    "answers alike and empty the other cells; or, if they are all classes, list them in --classes."
                )
            if not o.classes and (codes := missing_codes(seen)):
                raise ValueError(
                    f"The column {o.label!r} has a few rows of {codes}. Are they missing values? Then empty those "
                    "cells and give --drop-missing. If they are classes, list them all in --classes."
                )
            if o.positive is not None:
                raise ValueError(
                    f"--positive applies to two classes, but there are {len(classes)}: {classes[:8]}."
                )
            return classes, None
        if (positive := o.positive or (pair[1] if pair else None)) is None:
            raise ValueError(
                f"The classes are {classes[0]!r} and {classes[1]!r}. Say which to describe with --positive."
            )
        return classes, find_label(positive, classes, "--positive")
