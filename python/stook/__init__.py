"""Fast, exact SQL GROUP BY over files and data frames.

>>> import stook
>>> stook.sql("SELECT count(*) AS n FROM range(3)").to_arrow()["n"].to_pylist()
[3]
"""

from ._engine import Error, __version__
from ._result import Result
from ._session import Session, sql

__all__ = ["Error", "Result", "Session", "__version__", "sql"]
