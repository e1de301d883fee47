"""How to read a table. This loads nothing heavy, because the command line's help shows it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The choices that settle what a file alone cannot.

    Parameters
    ----------
    sheet
        The sheet of a workbook, where more than one has the columns.
    encoding
        The encoding of a text file, such as cp1252 or utf-16.
    decimal
        The decimal mark, where numbers such as 1.250 could be read in two ways.
    dates
        The order of dates such as 03/04/2026.
    last_row
        What the last row is, where it looks like a total of the others.
    drop_missing
        Leave out rows with a missing value, and say how many.
    keep_na
        Take NA, N/A and the like as labels, not as missing.
    keep_case
        Keep apart labels that differ only in letter case, such as AA and Aa.
    """

    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    last_row: Literal["total", "data"] | None = None
    drop_missing: bool = False
    keep_na: bool = False
    keep_case: bool = False
