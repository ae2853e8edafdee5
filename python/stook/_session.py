"""Sessions, and the binding of Python's values to a query."""

import functools
import os
import sys
from collections.abc import Mapping

from . import _engine
from ._result import Result


class Session:
    """Threads and a memory limit, which all of its queries share. Python's threads may share it too.

    `threads` defaults to one for each core. `memory_limit` is bytes, or a size such as "2GB", and
    defaults to 80% of what the process may use. What does not fit goes to `temp_dir`.
    """

    def __init__(
        self,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        temp_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._settings = (threads, None if memory_limit is None else str(memory_limit), temp_dir)
        # By process: a child of fork has none of its parent's threads.
        self._engines = {os.getpid(): _engine.Session(*self._settings)}

    def sql(self, sql: str, /, params: Mapping[str, object] | None = None, **tables: object) -> Result:
        """Runs one statement.

        Each keyword names a table: a pandas or Polars frame, anything with `__arrow_c_stream__`, or a
        path, a glob or an address. `params` gives the values of `$name`, which are never read as SQL.
        """
        if os.getpid() not in self._engines:
            self._engines[os.getpid()] = _engine.Session(*self._settings)
        paths = {name: os.fspath(it) for name, it in tables.items() if isinstance(it, str | os.PathLike)}
        streams = {name: _stream(name, table) for name, table in tables.items() if name not in paths}
        values = {name: _value(name, value) for name, value in (params or {}).items()}
        return Result(self._engines[os.getpid()].sql(sql, paths, streams, values))


def _is(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _stream(name: str, table: object) -> object:
    if _is(table, "polars", "LazyFrame"):
        table = sys.modules["polars"].LazyFrame.collect(table)
    if _is(table, "polars", "DataFrame"):
        import polars

        # Polars exports these types in forms that are not Arrow's.
        return sys.modules["polars"].DataFrame.cast(
            table,
            {
                polars.Null: polars.Int32,
                polars.List(polars.Null): polars.List(polars.Int32),
                polars.Int128: polars.Decimal(38, 0),
            },
        )
    if _is(table, "pandas", "DataFrame"):
        import pyarrow

        has_named_index = any(table.index.names)  # type: ignore[attr-defined]
        try:
            return pyarrow.Table.from_pandas(table, preserve_index=has_named_index)
        except (pyarrow.ArrowException, ValueError) as error:
            raise _engine.Error(f"cannot read the table '{name}': {error}") from error
    if not hasattr(table, "__arrow_c_stream__"):
        kind = type(table).__name__
        raise _engine.Error(f"the table '{name}' is a {kind}; give a data frame, Arrow data or a path")
    return table


def _value(name: str, value: object) -> object:
    import pyarrow

    try:
        return pyarrow.array([value])
    except (pyarrow.ArrowException, OverflowError, ValueError) as error:
        raise _engine.Error(f"the parameter ${name} has no SQL type: {error}") from error


@functools.cache
def _default_session() -> Session:
    return Session()


def sql(sql: str, /, params: Mapping[str, object] | None = None, **tables: object) -> Result:
    """Runs one statement in a session with the default settings, as `Session.sql` does."""
    return _default_session().sql(sql, params, **tables)
