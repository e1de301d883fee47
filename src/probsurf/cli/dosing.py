"""The commands for doses and thresholds: crossing, escalate and simulate."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from probsurf.cli.arguments import find_label, held_at, numbers, open_model, ranges, say
from probsurf.cli.options import DEFAULT_READING, Input, OptionalOutput, ReadingOptions


def crossing(
    model: Path,
    /,
    *,
    output: OptionalOutput = None,
    target: str = "0.5",
    relative: bool = False,
    at: tuple[str, ...] = (),
    baseline: tuple[str, ...] = (),
    kind: Literal["ratio", "difference"] = "ratio",
    window: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    label: str | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> None:
    """Find where the curve crosses a probability, such as an ED50 or a threshold, for each group.

    ```
    probsurf fit moths.csv --inputs dose,sex --log dose --monotone dose --successes dead --trials total -o m
    probsurf crossing m --target 0.5,0.9 --baseline sex=M
    ```

    Parameters
    ----------
    model
        A file from fit.
    output
        Ends in .csv, .tsv or .parquet. By default CSV goes to standard output.
    target
        The probabilities to locate, as a,b,c.
    relative
        Measure them from the floor to the ceiling, as for a corrected ED50.
    at
        Hold another input at a value, as NAME=VALUE. Can be repeated. Categories that are not held give the groups.
    baseline
        Compare each crossing with the one at this value, as NAME=VALUE. Can be repeated.
    kind
        How to compare them.
    window
        The range to search, as low:high.
    label
        The class meant, of more than two.
    level
        The intervals' level.
    seed
        Seeds the draws.
    """
    from probsurf.io.crossings import crossing_table
    from probsurf.io.tables.writing import write_columns

    fitted = open_model(model, output)
    if not (targets := numbers(target, "--target")) or not all(0 < each < 1 for each in targets):
        raise ValueError(f"--target takes probabilities between 0 and 1, such as 0.5, not {target!r}.")
    columns = crossing_table(
        fitted,
        targets,
        at=held_at(fitted, at),
        baseline=held_at(fitted, baseline),
        kind=kind,
        level=level,
        relative=relative,
        window=ranges(window, "--window") if window else None,
        label=find_label(label, fitted.classes_.tolist(), "--label"),
        random_state=seed,
    )
    write_columns(columns, output)


def escalate(
    cohorts: Input,
    /,
    *,
    doses: str,
    target: float,
    dose: str = "dose",
    toxic: str = "toxic",
    treated: str = "treated",
    output: OptionalOutput = None,
    level: float = 0.95,
    reading: ReadingOptions = DEFAULT_READING,
) -> None:
    """Give the next cohort's dose in a phase I trial. This supports a statistician, and is not a medical device.

    ```
    probsurf escalate cohorts.csv --doses 10,20,40,80 --target 0.3
    ```

    Parameters
    ----------
    cohorts
        A table with a row for each cohort, in the order in which they were treated.
    doses
        All the trial's doses, ascending, as a,b,c.
    target
        The acceptable chance of a toxicity.
    dose
        The column of doses.
    toxic
        The column of patients who had a toxicity.
    treated
        The column of patients treated.
    output
        Also write each dose's estimate here: .csv, .tsv or .parquet.
    level
        The intervals' level.
    """
    import numpy as np

    from probsurf.data.checks import require
    from probsurf.decisions.escalation import DoseEscalation
    from probsurf.io.tables.rows import Column
    from probsurf.io.tables.sql import workspace
    from probsurf.io.tables.table import read_table
    from probsurf.io.tables.writing import check_output, write_columns

    check_output(output, [cohorts])
    trial = DoseEscalation(numbers(doses, "--doses"), target)
    with workspace() as work:
        rows = read_table(cohorts, [Column(name, "number") for name in (dose, toxic, treated)], reading, work)
        say(*rows.notes)
        given, harmed, size = (rows.values[name] for name in (dose, toxic, treated))
        matches = np.isclose(given[:, None], trial.doses, rtol=1e-9, atol=0)
        with rows.blaming({"dose": dose, "toxic": toxic, "treated": treated}):
            require(matches.sum(axis=1) > 0, given, "dose", f"it is not one of --doses {doses}.")
            require((size >= 1) & (size % 1 == 0), size, "treated", "it must be a whole number, at least 1.")
            require(
                (harmed >= 0) & (harmed <= size) & (harmed % 1 == 0),
                harmed,
                "toxic",
                "it must be a whole number, at most those treated.",
            )
    for position, k, n in zip(matches.argmax(axis=1), harmed, size, strict=True):
        trial.observe(int(position), int(k), int(n))
    if output is not None:
        write_columns(trial.columns(level), output)
    print(trial.describe(level))


def simulate(
    *,
    truth: tuple[str, ...],
    target: float,
    cohorts: int = 10,
    cohort_size: int = 3,
    trials: int = 2000,
    seed: int = 0,
    output: OptionalOutput = None,
) -> None:
    """Simulate the trials that escalate would run, and tabulate their operating characteristics.

    ```
    probsurf simulate --target 0.3 --truth 0.05,0.12,0.3,0.5 --truth 0.3,0.45,0.6,0.7
    ```

    Parameters
    ----------
    truth
        Each dose's true chance of a toxicity, as a,b,c. Can be repeated.
    target
        The acceptable chance.
    cohorts
        The most cohorts in a trial.
    cohort_size
        The patients in each.
    trials
        How many trials to simulate for each truth.
    seed
        Seeds them.
    output
        Ends in .csv, .tsv or .parquet. By default CSV goes to standard output.
    """
    import numpy as np

    from probsurf.decisions.escalation import DoseEscalation
    from probsurf.io.tables.writing import check_output, write_columns

    check_output(output, [])
    curves = [numbers(each, "--truth") for each in truth]
    if len(set(map(len, curves))) > 1:
        raise ValueError("Each --truth must have the same number of doses.")
    scenario, dose = 1 + np.indices(np.shape(curves))
    found = DoseEscalation(dose[0], target).simulate(
        curves, cohorts, cohort_size, n_trials=trials, random_state=seed
    )
    columns = {"scenario": scenario, "dose": dose, "truth": np.array(curves), "selected": found.selected}
    columns |= {"treated": found.treated, "toxic": found.toxic, "stopped": found.stopped[scenario - 1]}
    write_columns({name: values.ravel() for name, values in columns.items()}, output)
