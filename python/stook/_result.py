"""The rows of a query."""

from __future__ import annotations

import os
import shutil
from typing import TYPE_CHECKING

from . import _engine

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Result:
    """The rows of a query, which are computed as they are read.

    Converting or showing a result keeps its rows, and can be done again. Writing or streaming one
    that has not been kept holds few rows in memory, and uses it up.
    """

    def __init__(self, rows: _engine.Result) -> None:
        self._rows = rows

    def to_arrow(self) -> pyarrow.Table:
        """All rows as a pyarrow table."""
        import pyarrow

        self._rows.keep()
        return pyarrow.table(self)

    def to_pandas(self) -> pandas.DataFrame:
        """All rows as a pandas frame. Integers and booleans with NULLs get pandas' nullable types."""
        import pandas
        import pyarrow

        table = self.to_arrow()
        frame = table.to_pandas()
        for index, column in enumerate(table.columns):
            # As floats, long integers would be rounded.
            if column.null_count and (
                pyarrow.types.is_integer(column.type) or column.type == pyarrow.bool_()
            ):
                name = (
                    str(column.type).replace("bool", "boolean").replace("uint", "UInt").replace("int", "Int")
                )
                frame.isetitem(index, pandas.api.types.pandas_dtype(name).__from_arrow__(column))
        return frame

    def to_polars(self) -> polars.DataFrame:
        """All rows as a Polars frame."""
        import polars

        self._rows.keep()
        return polars.DataFrame(self)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the rows in the format that the extension names, such as .parquet, .csv or .xlsx.

        A file that is there is replaced only once the new one is whole.
        """
        self._rows.write(path)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows as an Arrow C stream, in their own types."""
        return self._rows.stream()

    def __repr__(self) -> str:
        try:
            return self._rows.text(shutil.get_terminal_size().columns)
        except _engine.Error as error:
            if "has been streamed" not in str(error):
                raise
            return "<stook.Result that has been streamed>"

    def _repr_html_(self) -> str:
        return self._rows.html()
