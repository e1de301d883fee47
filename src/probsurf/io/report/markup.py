"""Pieces of HTML. Users' text stays text."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure

from probsurf.estimators.summary import describe


def image(figure: Figure, description: str) -> str:
    """Return a figure as an image that is part of the page."""
    figure.savefig(png := io.BytesIO(), dpi=110, bbox_inches="tight")
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def images(figures: Sequence[Figure], description: str) -> str:
    """Return tall figures side by side, where the screen has room, and wide ones one above another."""
    parts = [image(each, description) for each in figures]
    return side_by_side(*parts) if figures[0].get_figheight() > figures[0].get_figwidth() else "".join(parts)


def paragraph(words: str) -> str:
    """Return a paragraph."""
    return f"<p>{escape(words)}</p>"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return a table."""
    lines = [("th", header)] * bool(header) + [("td", row) for row in rows]
    body = "".join(
        "<tr>" + "".join(f"<{tag}>{escape(describe(cell))}</{tag}>" for cell in row) + "</tr>\n"
        for tag, row in lines
    )
    return f"<table>\n{body}</table>"


def side_by_side(*parts: str) -> str:
    """Return parts in a row that wraps."""
    return '<div class="pair">' + "".join(f"<div>{each}</div>" for each in parts) + "</div>"
