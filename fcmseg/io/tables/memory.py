"""DataFrames and arrays as tables."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fcmseg.errors import InputError
from fcmseg.io.tables.layout import unique_names
from fcmseg.io.tables.reader import Table


def table_from(source: Any) -> Table:
    """A DataFrame, a mapping of columns or a (samples, features) array. Rows count from 0."""
    frame = source if isinstance(source, pd.DataFrame) else _as_frame(source)
    if frame.empty:
        raise InputError(f"The table has the shape {frame.shape}; pass some rows and columns.")
    names = [str(name) for name in frame.columns]
    columns = [_as_arrow(column) for _, column in frame.items()]
    if not frame.index.equals(pd.RangeIndex(len(frame))) or frame.index.name is not None:
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        names[:0] = ["index" if name is None else str(name) for name in frame.index.names]
        columns[:0] = [_as_arrow(pd.Series(level, dtype="category")) for level in levels]
    named = dict(zip(unique_names(names), columns, strict=True))
    return Table("the table", named, np.arange(len(frame)))


def _as_frame(source: Any) -> pd.DataFrame:
    try:
        if isinstance(source, np.ndarray) and not source.dtype.isnative:
            source = source.astype(source.dtype.newbyteorder("="))
        frame = pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"This {type(source).__name__} is not a table ({error}); pass a path, a DataFrame or "
            f"an array of (samples, features)."
        ) from error
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = [f"feature_{position + 1}" for position in frame.columns]
    return frame


def _as_arrow(column: pd.Series) -> pa.ChunkedArray:
    """Numbers stay numbers, and categories stay categories, which are never measurements."""
    if column.dtype.kind in "iuf":
        cells = pa.array(column.astype("float32") if column.dtype == "float16" else column)
    else:
        cells = pa.array(column.astype("string")).cast(pa.string()).fill_null("")
    if isinstance(column.dtype, pd.CategoricalDtype):
        cells = cells.dictionary_encode()
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
