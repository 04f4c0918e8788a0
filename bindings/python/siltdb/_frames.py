"""The calls into pyarrow, pandas and Polars, which the package imports only here.

Each `*_maker` imports its library, and gives a function that makes a frame of an Arrow stream.
"""

import sys
from collections.abc import Callable
from typing import Any

from ._errors import DataError, ProgrammingError


class _Stream:
    """Offers a capsule in the way that the libraries ask for one."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._capsule


def stream_of(frame: Any) -> object:
    """The capsule with the rows of a frame."""
    if not hasattr(frame, "__arrow_c_stream__"):
        raise ProgrammingError(
            f"{type(frame).__name__} is not a data frame or an Arrow stream: "
            "it has no __arrow_c_stream__"
        )
    # A frame of a library can exist only if the program has imported that.
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    try:
        if pandas and isinstance(frame, pandas.DataFrame):
            frame = _from_pandas(frame)
        elif polars and isinstance(frame, polars.DataFrame):
            frame = _from_polars(frame)
        return frame.__arrow_c_stream__()
    except (TypeError, ValueError, OverflowError, NotImplementedError) as cause:
        raise DataError(f"the frame has no form in Arrow: {cause}") from cause


def _from_pandas(frame: Any) -> Any:
    """The frame with each named level of its index as a column. Row labels without a name go."""
    import pandas
    import pyarrow

    # A level may have the name of a column, after `set_index(drop=False)`.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    for name, dtype in frame.dtypes.items():
        # Arrow would give a period's number, such as 672 for January 2026.
        if isinstance(dtype, pandas.PeriodDtype):
            raise TypeError(f'column "{name}" holds periods; use .dt.to_timestamp()')
    return pyarrow.Table.from_pandas(frame, preserve_index=False)


def _from_polars(frame: Any) -> Any:
    """The frame with text for each column of nulls, which Polars exports in a form of its own."""
    import polars

    def portable(name: str, dtype: Any) -> Any:
        if dtype in (polars.Object, polars.Int128):
            raise TypeError(f'column "{name}" is of the type {dtype}')
        if isinstance(dtype, polars.List):
            return polars.List(portable(name, dtype.inner))
        if isinstance(dtype, polars.Array):
            return polars.Array(portable(name, dtype.inner), dtype.size)
        if isinstance(dtype, polars.Struct):
            return polars.Struct({part.name: portable(name, part.dtype) for part in dtype.fields})
        return polars.String if dtype == polars.Null else dtype

    return polars.DataFrame([part.cast(portable(part.name, part.dtype)) for part in frame])


def arrow_maker() -> Callable[[object], Any]:
    import pyarrow

    return lambda capsule: pyarrow.RecordBatchReader.from_stream(_Stream(capsule)).read_all()


def polars_maker() -> Callable[[object], Any]:
    import polars

    return lambda capsule: polars.DataFrame(_Stream(capsule))


def pandas_maker() -> Callable[[object], Any]:
    import pandas
    import pyarrow

    to_table = arrow_maker()
    nullable = {
        pyarrow.bool_(): pandas.BooleanDtype(),
        pyarrow.int8(): pandas.Int8Dtype(),
        pyarrow.int16(): pandas.Int16Dtype(),
        pyarrow.int32(): pandas.Int32Dtype(),
        pyarrow.int64(): pandas.Int64Dtype(),
    }

    def to_series(column: Any) -> Any:
        # Left to itself pandas makes floats of integers that have nulls, which rounds large ones.
        mapper = nullable.get if column.null_count else None
        return column.to_pandas(date_as_object=False, types_mapper=mapper)

    def make(capsule: object) -> Any:
        table = to_table(capsule)
        frame = pandas.DataFrame(dict(enumerate(map(to_series, table.columns))), copy=False)
        frame.columns = table.column_names
        return frame

    return make
