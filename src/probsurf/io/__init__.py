"""Files: tables as people save them, results, rasters and the report.

Only what is named here is public. The rest serves the command line.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from probsurf.io.crossings import crossing_table
    from probsurf.io.maps.grids import sample_rasters
    from probsurf.io.maps.rasters import predict_raster
    from probsurf.io.maps.regions import RegionAverages, average_regions
    from probsurf.io.maps.results import predict_grid, predict_table, set_crs
    from probsurf.io.report.page import write_report

_HOMES = {
    "RegionAverages": "maps.regions",
    "average_regions": "maps.regions",
    "crossing_table": "crossings",
    "predict_grid": "maps.results",
    "predict_raster": "maps.rasters",
    "predict_table": "maps.results",
    "sample_rasters": "maps.grids",
    "set_crs": "maps.results",
    "write_report": "report.page",
}
__all__ = [
    "RegionAverages",
    "average_regions",
    "crossing_table",
    "predict_grid",
    "predict_raster",
    "predict_table",
    "sample_rasters",
    "set_crs",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'probsurf.io' has no attribute {name!r}")
    return getattr(import_module(f"probsurf.io.{_HOMES[name]}"), name)
