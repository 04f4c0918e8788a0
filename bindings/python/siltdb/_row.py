"""A row factory like `sqlite3.Row`."""

from collections.abc import Iterator, Sequence
from typing import Any

from ._native import Cursor


class Row(Sequence[Any]):
    """A row whose values can be had by position, or by name in any letter case.

    Set a connection's `row_factory` to this class. `dict(row)` makes a dictionary.
    """

    __slots__ = ("_description", "_values")

    def __init__(self, cursor: Cursor, values: tuple[Any, ...]) -> None:
        self._description = cursor.description or ()
        self._values = values

    def keys(self) -> list[str]:
        """The names of the columns."""
        return [column[0] for column in self._description]

    def __getitem__(self, key: int | slice | str) -> Any:
        if not isinstance(key, str):
            return self._values[key]
        wanted = key.lower()
        for column, value in zip(self._description, self._values, strict=True):
            if column[0].lower() == wanted:
                return value
        raise IndexError(f"the row has no column {key!r}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Row):
            return NotImplemented
        return self.keys() == other.keys() and self._values == other._values

    def __hash__(self) -> int:
        return hash(self._values)

    def __repr__(self) -> str:
        pairs = zip(self.keys(), self._values, strict=True)
        return f"Row({', '.join(f'{name}={value!r}' for name, value in pairs)})"
