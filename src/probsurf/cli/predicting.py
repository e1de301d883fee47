"""The commands that apply a model to points: predict, average and suggest."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from probsurf.cli.arguments import find_label, held_at, numbers, open_model, pairs, say
from probsurf.cli.options import DEFAULT_READING, Input, OptionalOutput, ReadingOptions


def predict(
    model: Path,
    points: Input | None = None,
    /,
    *,
    output: OptionalOutput = None,
    grid: int | None = None,
    raster: tuple[str, ...] = (),
    at: tuple[str, ...] = (),
    mask: Path | None = None,
    crs: str | None = None,
    extrapolate: bool = False,
    level: float = 0.95,
    exceed: tuple[float, ...] = (),
    trials: int | str | None = None,
    exposure: float | str | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    reading: ReadingOptions = DEFAULT_READING,
) -> None:
    """Predict at a table of points, on a grid, or onto rasters.

    ```
    probsurf predict villages.model points.csv --exceed 0.2
    probsurf predict villages.model --grid 500 -o map.tif
    probsurf predict birds.model --raster rain=rain.tif --raster heat=heat.tif -o birds.tif
    ```

    Parameters
    ----------
    model
        A file from fit.
    points
        A table with the model's inputs. Its own columns come first in the output.
    output
        Ends in .csv, .tsv, .parquet, .geojson or .tif. By default CSV goes to standard output.
    grid
        This many steps along each input.
    raster
        An input's GeoTIFF, as NAME=FILE. Can be repeated.
    at
        With --grid or --raster, hold an input at a value, as NAME=VALUE. Can be repeated.
    mask
        Outlines, such as a country's, outside which a GeoTIFF has no data: .gpkg, .geojson or .shp.
    crs
        With --grid or POINTS, a GeoTIFF's coordinate system, if the model has none.
    extrapolate
        Go on even if an input is outside the data's range at every point.
    level
        The intervals' level.
    exceed
        Add the chance that the probability is above this. Can be repeated.
    trials
        Add the future counts in this many trials, or in as many as this column of POINTS says.
    exposure
        With POINTS and --trials, those trials' pool size, or its column.
    device
        cpu or cuda.
    scheduler
        Predict on a Dask cluster: its address, or local. POINTS is then a pattern of Parquet files, and the
        output a new folder of them.
    """
    from probsurf import io

    if (points is not None) + (grid is not None) + bool(raster) != 1:
        raise ValueError("Say where to predict in one way: a table of POINTS, or --grid, or --raster.")
    if (at and points is not None) or (crs and raster) or (isinstance(trials, str) and points is None):
        raise ValueError(
            "--at needs --grid or --raster, --crs needs --grid or POINTS, and a column for --trials needs POINTS."
        )
    if exposure is not None and (points is None or scheduler):
        raise ValueError("--exposure needs a table of POINTS, and no --scheduler.")
    fitted = open_model(model, output, points, mask, device=device)
    wanted: dict[str, Any] = {"level": level, "exceed": exceed, "trials": trials}
    if scheduler is not None:
        if mask or crs:
            raise ValueError("--mask and --crs do not go with --scheduler.")
        from probsurf.cli.cluster import predict_on_cluster

        predict_on_cluster(fitted, points, output, scheduler, wanted, reading, extrapolate)
    elif points is not None:
        wanted |= {"exposure": exposure, "crs": crs, "mask": mask, "extrapolate": extrapolate}
        say(*io.predict_table(fitted, points, output, **wanted, **asdict(reading)))
    elif grid is not None:
        io.predict_grid(fitted, grid, output, at=held_at(fitted, at), crs=crs, mask=mask, **wanted)
    elif output is None:
        raise ValueError("--raster needs an output, as in -o map.tif.")
    else:
        io.predict_raster(
            fitted,
            pairs(raster, "--raster"),
            output,
            at=held_at(fitted, at),
            mask=mask,
            extrapolate=extrapolate,
            **wanted,
        )


def average(
    model: Path,
    points: Input | None = None,
    /,
    *,
    output: OptionalOutput = None,
    regions: Path | None = None,
    weights: str | None = None,
    by: str | None = None,
    raster: tuple[str, ...] = (),
    at: tuple[str, ...] = (),
    extrapolate: bool = False,
    level: float = 0.95,
    exceed: tuple[float, ...] = (),
    draws: int = 2000,
    seed: int = 0,
    reading: ReadingOptions = DEFAULT_READING,
) -> None:
    """Average the probability over regions, with intervals.

    ```
    probsurf average villages.model cells.csv --weights population --by district --exceed 0.2
    probsurf average m --raster rain=rain.tif --regions districts.gpkg --by name --weights people.tif -o out.gpkg
    ```

    Parameters
    ----------
    model
        A file from fit.
    points
        A table of points that cover the regions.
    output
        Ends in .csv, .tsv or .parquet; with --regions, also .geojson or .gpkg. By default CSV goes to standard output.
    regions
        Outlines, in place of POINTS: .gpkg, .geojson or .shp.
    weights
        The column of weights, such as population. With --regions, a GeoTIFF of them; by default, area.
    by
        The column, or the outlines' attribute, that names the regions.
    raster
        With --regions, an input's GeoTIFF, as NAME=FILE. Can be repeated.
    at
        With --regions, hold an input at a value, as NAME=VALUE. Can be repeated.
    extrapolate
        Go on even if an input is outside the data's range at every point.
    level
        The intervals' level.
    exceed
        Add the chance that the average is above this. Can be repeated.
    draws
        The number of joint draws.
    seed
        Seeds them.
    """
    from probsurf.cli.averaging import Averaging
    from probsurf.io.maps.outlines import file_of
    from probsurf.io.maps.regions import average_regions
    from probsurf.io.maps.results import read_points
    from probsurf.io.tables.sql import workspace
    from probsurf.io.tables.writing import TableWriter

    if (points is None) == (regions is None) or (points and (raster or at)):
        raise ValueError("Give a table of POINTS, or else --regions with any --raster and --at.")
    rasters = pairs(raster, "--raster")
    files = [*rasters.values(), weights] if weights and points is None else rasters.values()
    fitted = open_model(model, output, points, file_of(regions), *map(Path, files))
    if points is None:
        averaged = average_regions(
            fitted,
            regions,
            by,
            rasters=rasters,
            weights=weights,
            at=held_at(fitted, at),
            n_draws=draws,
            random_state=seed,
            drop_missing=reading.drop_missing,
            extrapolate=extrapolate,
        )
        averaged.write(output, level, exceed)
        return
    averaging = Averaging(weights, by)
    with workspace() as work:
        writer = TableWriter(work, output)
        rows, _ = read_points(fitted, points, averaging.columns(), reading, work, extrapolate)
        say(*rows.notes)
        with rows.blaming(averaging.arguments()):
            table = rows.table(fitted.training_.inputs.names)
            found = fitted.average(table, **averaging.values(rows), random_state=seed, n_draws=draws)
        writer.append(averaging.named(found.columns(level, exceed)))
        writer.finish()


def suggest(
    model: Path,
    candidates: Input,
    /,
    *,
    output: OptionalOutput = None,
    goal: Literal["uncertainty", "level", "maximum", "minimum"] = "uncertainty",
    n: int = 1,
    target: float | None = None,
    trials: int = 1,
    safety: str | None = None,
    label: str | None = None,
    weights: str | None = None,
    seed: int | None = None,
    reading: ReadingOptions = DEFAULT_READING,
) -> None:
    """Pick the candidates at which to observe next.

    ```
    probsurf suggest villages.model unvisited.csv --n 10 --trials 50
    probsurf suggest monotone.model doses.csv --goal level --target 0.25 --safety 0.5,0.25
    ```

    Parameters
    ----------
    model
        A file from fit.
    candidates
        A table of the points to choose among.
    output
        As for predict.
    goal
        Cut the uncertainty everywhere, find where the probability crosses --target, or find its extreme.
    n
        How many to pick.
    target
        The probability to locate, for the goal level.
    trials
        How many trials each pick will get.
    safety
        T,RISK: allow only points where the chance that the probability is above T is at most RISK, or one
        step up from a dose that is clearly safe. For patients, use escalate.
    label
        The class meant, of more than two.
    weights
        The column that says how much each candidate matters, such as population.
    seed
        Makes the picks repeatable.
    """
    from probsurf.cli.averaging import Averaging
    from probsurf.io.maps.results import geojson_coordinates, read_points
    from probsurf.io.maps.wanted import Wanted
    from probsurf.io.tables.sql import workspace
    from probsurf.io.tables.writing import TableWriter

    if target is not None and goal != "level":
        raise ValueError("--target goes with --goal level.")
    fitted = open_model(model, output, candidates)
    limit = None if safety is None else tuple(numbers(safety, "--safety"))
    meant = find_label(label, fitted.classes_.tolist(), "--label")
    averaging = Averaging(weights)
    with workspace() as work:
        writer = TableWriter(work, output)
        rows, x = read_points(fitted, candidates, averaging.columns(), reading, work)
        say(*rows.notes)
        table = rows.table(fitted.training_.inputs.names)
        settings = {"level": target, "trials": trials, "safety": limit, "label": meant, "random_state": seed}
        with rows.blaming(averaging.arguments()):
            picked = fitted.suggest(table, goal, n=n, **averaging.values(rows), **settings)
        writer.append(Wanted(exceed=limit[:1] if limit else ()).at(fitted, x[picked]))
        writer.beside(rows, picked)
        writer.finish(geojson_coordinates(fitted, writer.names))
