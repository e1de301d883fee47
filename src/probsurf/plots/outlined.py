"""Maps on the ground: cells, regions or sites in colour, under outlines. Each is a figure of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path

from probsurf.data.checks import Array
from probsurf.plots.common import marker_sizes, spread_ticks, text
from probsurf.plots.maps import MASK

_AREA = 24.0  # square inches of map


@dataclass(frozen=True)
class Ground:
    """The `box` shown, the height of a unit over its width, the axes' `names`, and each region's closed curves."""

    box: Array
    aspect: float
    names: Sequence[str]
    rings: list[list[Array]]

    def _axes(self) -> Axes:
        shape = float(np.clip(self.aspect * np.ptp(self.box[1]) / np.ptp(self.box[0]), 0.3, 2.5))
        width = np.sqrt(_AREA / shape)
        return Figure(figsize=(width + 1.7, width * shape + 0.9), layout="constrained").add_subplot()

    def _finished(self, ax: Axes, artist: Any, title: str, name: str) -> Figure:
        curves, values = [ring for region in self.rings for ring in region], artist.get_array()
        ax.add_collection(
            LineCollection(curves, color="#222222", linewidth=1.0 if len(self.rings) == 1 else 0.3)
        )
        ax.set(
            xlim=self.box[0],
            ylim=self.box[1],
            aspect=self.aspect,
            xlabel=text(self.names[0]),
            ylabel=text(self.names[1]),
        )
        ax.set_title(text(title), loc="left")
        ax.spines[["top", "right"]].set_visible(False)
        spread_ticks(ax.xaxis)
        spread_ticks(ax.yaxis)
        artist.autoscale_None()
        ends = ("neither", "min", "max", "both")[
            bool(values.min() < artist.norm.vmin) + 2 * bool(values.max() > artist.norm.vmax)
        ]
        figure = ax.figure
        assert isinstance(figure, Figure)
        figure.colorbar(
            artist,
            ax.inset_axes((1.04, 0.15, 0.04, 0.7)),
            label=text(name),
            extend=ends,
            format=lambda v, _: f"{100 * v:.3g}%",
        )
        return figure

    def cells(
        self, values: Array, is_grey: Array, title: str, name: str, palette: str, norm: Normalize
    ) -> Figure:
        """Map a north-up image. NaN is left blank."""
        ax, grey = self._axes(), np.zeros((*is_grey.shape, 4))
        style: dict[str, Any] = {"extent": tuple(self.box.ravel()), "interpolation": "nearest"}
        image, grey[is_grey] = ax.imshow(values, palette, norm, **style), to_rgba(MASK)
        ax.imshow(grey, **style)
        return self._finished(ax, image, title, name)

    def regions(self, values: Array, title: str, name: str, palette: str, norm: Normalize) -> Figure:
        """Map a value for each region."""
        ax, paths = (
            self._axes(),
            [Path.make_compound_path(*(Path(ring, closed=True) for ring in each)) for each in self.rings],
        )
        fills = PathCollection(paths, array=values, cmap=palette, norm=norm, linewidths=0)
        ax.add_collection(fills)
        return self._finished(ax, fills, title, name)

    def sites(
        self,
        points: Array,
        values: Array,
        trials: Array,
        title: str,
        name: str,
        palette: str,
        norm: Normalize,
    ) -> Figure:
        """Map a value at each site, sized by its trials."""
        ax, style = (
            self._axes(),
            dict[str, Any](cmap=palette, norm=norm, edgecolors="black", linewidths=0.3, zorder=3),
        )
        markers = ax.scatter(points[:, 0], points[:, 1], 6 * marker_sizes(trials) + 4, values, **style)
        return self._finished(ax, markers, title, name)
