"""Times a GROUP BY of 1,000 rows: as a whole process, and from Python beside DuckDB."""

import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import stook
from compare import STOOK

SQL = "SELECT k, sum(v) AS s, count(*) AS n FROM t GROUP BY k"
ROWS = 1000


def main() -> None:
    table = pa.table({"k": [row % 10 for row in range(ROWS)], "v": [row / 7 for row in range(ROWS)]})
    connection = duckdb.connect()
    connection.register("t", table)
    with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
        pq.write_table(table, file.name)
        command = [str(STOOK), f"--table=t={file.name}", SQL]
        ways: dict[str, Callable[[], object]] = {
            "The command": lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True),
            "stook.sql": lambda: stook.sql(SQL, t=table).to_arrow(),
            "DuckDB": lambda: connection.sql(SQL).to_arrow_table(),
        }
        for name, way in ways.items():
            print(f"{name}: {1000 * statistics.median(timeit.repeat(way, number=1, repeat=300)):.2f} ms")


if __name__ == "__main__":
    main()
