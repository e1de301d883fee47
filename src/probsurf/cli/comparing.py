"""The commands that compare: coefficients, effect and contrast."""

from pathlib import Path
from typing import Literal

from probsurf.cli.arguments import held_at, open_model, say, split
from probsurf.cli.options import DEFAULT_READING, Input, OptionalOutput, ReadingOptions
from probsurf.io.tables.header import position


def coefficients(model: Path, /, *, output: OptionalOutput = None, level: float = 0.95) -> None:
    """List the log odds and the odds ratio of each --linear input, and of each level against the first.

    ```
    probsurf coefficients villages.model
    ```

    Parameters
    ----------
    model
        A calibrated model from fit.
    output
        Ends in .csv, .tsv or .parquet. By default CSV goes to standard output.
    level
        The intervals' level.
    """
    import numpy as np

    from probsurf.io.tables.writing import write_columns

    fitted = open_model(model, output)
    if not hasattr(fitted, "coefficients"):
        raise ValueError(f"Only --model calibrated has coefficients. For {model}, use effect or contrast.")
    found = fitted.coefficients()
    ratios = {"odds_ratio": found.mean}
    ratios["odds_ratio_lower"], ratios["odds_ratio_upper"] = found.interval(level)
    columns = {name: values for name, values in found.columns(level).items() if "extrapolated" not in name}
    write_columns(
        columns | found.view.name_columns({name: np.exp(logs) for name, logs in ratios.items()}), output
    )


def effect(
    model: Path,
    column: str,
    /,
    *,
    output: OptionalOutput = None,
    values: str | None = None,
    level: float = 0.95,
    exceed: tuple[float, ...] = (),
    seed: int = 0,
) -> None:
    """Average the probability over the training data, with one input set to each of some values.

    ```
    probsurf effect people.model age --values 1,5,15,40
    ```

    Parameters
    ----------
    model
        A file from fit.
    column
        The input.
    output
        Ends in .csv, .tsv or .parquet. By default CSV goes to standard output.
    values
        As a,b,c. By default, the levels or even steps over the range.
    level
        The intervals' level.
    exceed
        Add the chance that the average is above this. Can be repeated.
    seed
        Seeds the draws.
    """
    import numpy as np

    from probsurf.io.tables.writing import write_columns

    fitted = open_model(model, output)
    inputs = fitted.training_.inputs
    name = inputs.names[j := position(inputs.names, column, "The model")]
    spelled = [held_at(fitted, (f"{name}={value}",))[name] for value in split(values)]
    encoded = np.array([inputs.encode_value(j, value, "--values") for value in spelled])
    found = fitted.effect(j, inputs.decode_column(j, encoded) if spelled else None, random_state=seed)
    write_columns(found.columns(level, exceed), output)


def contrast(
    model: Path,
    points: Input,
    /,
    *,
    baseline: tuple[str, ...],
    at: tuple[str, ...] = (),
    output: OptionalOutput = None,
    kind: Literal["difference", "ratio", "odds_ratio"] = "difference",
    weights: str | None = None,
    by: str | None = None,
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
    reading: ReadingOptions = DEFAULT_READING,
) -> None:
    """Compare two groups or dates, at each point or over regions, with the chance of a rise.

    ```
    probsurf contrast rounds.model cells.csv --at round=after --baseline round=before --by district
    ```

    Parameters
    ----------
    model
        A file from fit.
    points
        A table with the model's inputs, but for those that both sides set.
    baseline
        An input's value on the side to compare against, as NAME=VALUE. Can be repeated.
    at
        An input's value on the other side, as NAME=VALUE. By default it comes from POINTS.
    output
        Ends in .csv, .tsv or .parquet; for points, also .geojson. By default CSV goes to standard output.
    kind
        How to compare the two probabilities.
    weights
        The column of weights, such as population. With this or --by, each side is averaged first.
    by
        The column that names each point's region.
    level
        The intervals' level.
    draws
        The number of joint draws.
    seed
        Seeds them.
    """
    import numpy as np

    from probsurf.cli.averaging import Averaging
    from probsurf.data.inputs import Table
    from probsurf.io.maps.results import geojson_coordinates
    from probsurf.io.tables.rows import columns_of
    from probsurf.io.tables.sql import workspace
    from probsurf.io.tables.table import read_table
    from probsurf.io.tables.writing import TableWriter

    fitted = open_model(model, output, points)
    inputs, averaging = fitted.training_.inputs, Averaging(weights, by)
    sides = [fitted.training_.held(held_at(fitted, each)) for each in (at, baseline)]
    wanted = [each for j, each in enumerate(columns_of(inputs)) if not all(j in side for side in sides)]
    wanted += [each for each in averaging.columns() if each.name not in [column.name for column in wanted]]
    if not wanted:
        raise ValueError("--at and --baseline set every input, so POINTS adds nothing. Use effect instead.")
    with workspace() as work:
        writer, rows = TableWriter(work, output), read_table(points, wanted, reading, work)
        say(*rows.notes)

        def table(side: dict[int, float]) -> Table:
            held = {
                inputs.names[j]: inputs.decode_column(j, np.full(rows.kept.sum(), v)) for j, v in side.items()
            }
            return Table([(rows.values | held)[name] for name in inputs.names], list(inputs.names))

        with rows.blaming({"X": inputs.names, **averaging.arguments()}):
            found = fitted.contrast(
                *map(table, sides), kind, **averaging.values(rows), n_draws=draws, random_state=seed
            )
        columns = found.columns(level, [0 if kind == "difference" else 1])
        if weights or by:
            writer.append(averaging.named(columns))
            writer.finish()
        else:
            writer.append(
                {name: columns[name] for name in columns if name not in ("row", "extrapolated_share")}
            )
            writer.beside(rows)
            writer.finish(geojson_coordinates(fitted, writer.names))
