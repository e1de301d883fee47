"""The spellings of a missing value."""

import re

TOKENS = frozenset({"na", "n/a", "#n/a", "nan", "null", "<na>", "nat"})
LONGEST_TOKEN = max(map(len, TOKENS))
_ERROR = re.compile(r"#N/A|#[¡¿]?[A-ZÁÉÍÓÚ/0]{3,12}[!?]")  # #DIV/0!, #REF!, #WERT!, #¡VALOR!


def is_error_cell(cell: str) -> bool:
    """Say whether a cell is a spreadsheet's mark of a failed formula."""
    return cell.startswith("#") and bool(_ERROR.fullmatch(cell))
