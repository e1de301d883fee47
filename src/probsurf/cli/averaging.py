"""--weights and --by, for the commands that average over a table's rows."""

from dataclasses import dataclass

from probsurf.data.checks import Array
from probsurf.io.tables.rows import Column, Rows


@dataclass(frozen=True)
class Averaging:
    """The names of the columns, if any, that hold each row's weight and its group."""

    weights: str | None
    by: str | None = None

    def columns(self) -> list[Column]:
        """Return what to read."""
        weights = [Column(self.weights, "count")] if self.weights else []
        return weights + ([Column(self.by, "label")] if self.by else [])

    def arguments(self) -> dict[str, str]:
        """Return the column behind each argument of ``average`` that is given."""
        return {argument: name for argument, name in (("weights", self.weights), ("groups", self.by)) if name}

    def values(self, rows: Rows) -> dict[str, Array]:
        """Return those arguments."""
        return {argument: rows.values[name] for argument, name in self.arguments().items()}

    def named(self, results: dict[str, Array]) -> dict[str, Array]:
        """Return an average's columns, with that of the groups named as the user's is unless a result has the name."""
        key = self.by if self.by and self.by not in results else "group"
        return {key if name == "group" else name: values for name, values in results.items()}
