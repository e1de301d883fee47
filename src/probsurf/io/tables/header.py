"""Finding the header: the row that holds the columns that the user named."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MOST_TITLE_ROWS = 200


def tidy(text: str) -> str:
    """Return text with its accents composed, and its white space trimmed and folded."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def key(text: str) -> str:
    """Return what two spellings of one name or label have in common."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def likeness(row: Sequence[str], wanted: Iterable[str]) -> tuple[int, int]:
    """Return how many of the wanted names a row holds, and how many cells: the header has the most."""
    keys = set(map(key, row))
    return sum(key(name) in keys for name in wanted), len(keys - {""})


def rank(row: Sequence[str], line: int, wanted: Sequence[str]) -> tuple[int, ...]:
    """Return what orders the candidates for the header. The first row with all of several names wins."""
    n_found, n_cells = likeness(row, wanted)
    return (n_found, -line, n_cells) if n_found == len(wanted) > 1 else (n_found, n_cells, -line)


def position(header: Sequence[str], name: str, source: str) -> int:
    """Return where a named column is. An exact spelling wins over one in another letter case."""
    found = [j for j, cell in enumerate(header) if tidy(cell) == tidy(name)]
    found = found or [j for j, cell in enumerate(header) if key(cell) == key(name)]
    if len(found) > 1:
        raise ValueError(f"{source} has {len(found)} columns named {name!r}. Rename or remove all but one.")
    if not found:
        names = {key(cell): tidy(cell) for cell in header if tidy(cell)}
        closest = ", ".join(repr(names[each]) for each in get_close_matches(key(name), names, 5, cutoff=0))
        advice = f"The closest are {closest}." if names else "It is empty."
        if any(each.startswith(key(name) + ",") for each in names):
            advice += " In a list, put a name that has a comma in double quotes."
        raise ValueError(f"{source} has no column {name!r}. {advice}")
    return found[0]
