"""The commands that describe a model: summary, topology, plot and report."""

from json import dumps, loads
from pathlib import Path
from typing import Any, Literal

from probsurf.cli.arguments import find_label, held_at, open_model, pairs, ranges, say, split
from probsurf.cli.options import DEFAULT_SHOWING, OptionalOutput, Output, Showing
from probsurf.io.tables.header import position


def summary(model: Path, /, *, json: bool = False) -> None:
    """Print a model's data, settings and what it learned.

    ```
    probsurf summary villages.model --json
    ```

    Parameters
    ----------
    model
        A file from fit.
    json
        Print JSON.
    """
    found = open_model(model, None).summary()
    # JSON has no NaN, so any becomes null.
    print(dumps(loads(dumps(found.facts), parse_constant=lambda _: None), indent=2) if json else found)


def topology(
    model: Path,
    /,
    *,
    threshold: float | None = None,
    window: str | None = None,
    whole_box: bool = False,
    output: OptionalOutput = None,
) -> None:
    """List the probable shapes of a partition model's boundary: its regions, closed loops, and arcs.

    Only regions that the data support count, unless a window or the whole box is asked for.

    ```
    probsurf topology moons.model
    ```

    Parameters
    ----------
    model
        A file from fit --model partition, with two inputs and two classes.
    threshold
        The probability at the boundary. By default the model's own, which is 0.5.
    window
        Count every region in low:high,low:high.
    whole_box
        Count every region in the model's box.
    output
        A table. By default, CSV on standard output.
    """
    from probsurf import PartitionOfUnityClassifier
    from probsurf.io.tables.writing import write_columns

    if window and whole_box:
        raise ValueError("Give --window or --whole-box, not both.")
    if not isinstance(fitted := open_model(model, output), PartitionOfUnityClassifier):
        raise ValueError(f"topology needs a model from fit --model partition, and {model} is not one.")
    box = fitted.bounds_ if whole_box else ranges(window, "--window") if window else None
    found = fitted.topology(threshold, box)
    if found.uncertified:
        say(f"{found.uncertified:.2%} of the draws could not be certified, and have no row.")
    write_columns(found.to_columns(), output)


def _view(model: Any, showing: Showing) -> dict[str, Any]:
    names = model.training_.inputs.names
    if showing.outcome:
        model.name_outcome(showing.outcome, in_words=True)
    return {
        "window": ranges(showing.window, "--window") if showing.window else None,
        "t": showing.exceed,
        "level": showing.level,
        "label": find_label(showing.label, model.classes_.tolist(), "--label"),
        "inputs": [position(names, name, "The model") for name in split(showing.inputs)] or None,
        "at": held_at(model, showing.at),
    }


def plot(
    model: Path,
    /,
    *,
    output: Output,
    kind: Literal[
        "overview", "classes", "boundaries", "tuning", "reliability", "residuals", "effects", "contrast"
    ] = "overview",
    baseline: tuple[str, ...] = (),
    showing: Showing = DEFAULT_SHOWING,
) -> None:
    """Draw a model.

    ```
    probsurf plot villages.model -o map.png --exceed 0.2
    probsurf plot birds.model -o slice.pdf --inputs rain,heat --at height=300
    ```

    Parameters
    ----------
    model
        A file from fit.
    output
        Ends in .png, .pdf, .svg or .jpg.
    kind
        overview is a curve, maps or slices, as suits the model.
    baseline
        For contrast, the value to compare --at against, as NAME=VALUE. Can be repeated.
    """
    from matplotlib.figure import Figure

    from probsurf import plots
    from probsurf.plots.common import panels
    from probsurf.plots.curves import slice_panels
    from probsurf.runtime.atomic import replacing

    if output.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".jpeg"):
        raise ValueError(f"Cannot draw to {output}. Use .png, .pdf, .svg or .jpg.")
    if bool(baseline) != (kind == "contrast"):
        raise ValueError("--baseline goes with --kind contrast, and is needed there.")
    if showing.window and kind not in ("overview", "classes"):
        raise ValueError("--window goes with --kind overview or classes.")
    fitted = open_model(model, output)
    view, figure = _view(fitted, showing), Figure(figsize=(7, 5), layout="constrained")
    match kind:
        case "overview":
            figure = plots.overview(fitted, **view)
        case "classes":
            plots.class_regions(
                fitted, inputs=view["inputs"], at=view["at"], window=view["window"], ax=figure.add_subplot()
            )
        case "boundaries":
            plots.boundaries(fitted, ax=figure.add_subplot())
        case "tuning":
            plots.tuning_curve(fitted, ax=figure.add_subplot())
        case "reliability":
            plots.reliability(fitted, ax=figure.add_subplot())
        case "residuals":
            plots.residuals(fitted, label=view["label"], ax=figure.add_subplot())
        case "effects":
            axes = slice_panels(figure, len(view["inputs"] or range(fitted.n_features_in_)))
            plots.slices(
                fitted,
                ax=axes,
                **{name: value for name, value in view.items() if name not in ("t", "window")},
            )
        case "contrast":
            sides = view["at"], held_at(fitted, baseline)
            for show, ax in zip(("mean", "chance"), panels(figure, 2, 6, 4.5, 2), strict=True):
                plots.contrast(fitted, *sides, show, inputs=view["inputs"], label=view["label"], ax=ax)
    with replacing(output) as draft:
        figure.savefig(draft, format=output.suffix[1:].lower(), dpi=130, bbox_inches="tight")


def report(
    model: Path,
    /,
    *,
    output: Output,
    title: str | None = None,
    raster: tuple[str, ...] = (),
    mask: Path | None = None,
    regions: Path | None = None,
    by: str | None = None,
    weights: Path | None = None,
    drop_missing: bool = False,
    extrapolate: bool = False,
    showing: Showing = DEFAULT_SHOWING,
) -> None:
    """Write one page with the maps, cautions, cross-validated checks, the data and the settings.

    ```
    probsurf report villages.model -o report.html --exceed 0.2 --title "Loa loa in Cameroon"
    probsurf report m --raster rain=rain.tif --regions districts.gpkg --by name --weights people.tif -o report.html
    ```

    Parameters
    ----------
    model
        A file from fit.
    output
        The page. It needs no other file, and no network.
    title
        Its heading.
    raster
        An input's GeoTIFF, as NAME=FILE, so that the map has its real values. Can be repeated.
    mask
        Outlines to draw, outside which the map is blank. By default, the regions.
    regions
        Outlines to average over: .gpkg, .geojson or .shp.
    by
        Their attribute that names the regions.
    weights
        A GeoTIFF of the population in each cell.
    drop_missing
        Leave out regions with no data.
    extrapolate
        Go on even if an input is outside the data's range everywhere.
    """
    from probsurf.io import write_report

    fitted = open_model(model, output)
    write_report(
        fitted,
        output,
        title=title,
        rasters=pairs(raster, "--raster"),
        mask=mask,
        regions=regions,
        by=by,
        weights=weights,
        drop_missing=drop_missing,
        extrapolate=extrapolate,
        **_view(fitted, showing),
    )
