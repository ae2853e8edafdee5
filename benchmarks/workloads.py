"""The queries of the benchmark, and the files that they read."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Workload:
    data_set: str
    sql: str
    # One of COPIES, if not the data set's own files.
    copy: str = ""
    # The extension of a file to write the result to.
    output: str = ""


def by_duckdb(table: pa.Table, path: Path) -> None:
    duckdb.from_arrow(table).write_parquet(str(path))


DELTAS = {"town": "DELTA_BYTE_ARRAY", "k300000": "DELTA_BINARY_PACKED", "quantity": "DELTA_BINARY_PACKED"}
COPIED_COLUMNS = ["town", "k300000", "quantity", "y"]
# Each writes those columns of the orders in another way.
COPIES: dict[str, Callable[[pa.Table, Path], object]] = {
    "by DuckDB.parquet": by_duckdb,
    "by Polars.parquet": lambda table, path: polars.DataFrame(table).write_parquet(path),
    "zstd.parquet": lambda table, path: pq.write_table(table, path, compression="zstd"),
    "no dictionaries.parquet": lambda table, path: pq.write_table(table, path, use_dictionary=False),
    "deltas.parquet": lambda table, path: pq.write_table(
        table, path, use_dictionary=False, column_encoding=DELTAS, data_page_version="2.0"
    ),
    "tiny row groups.parquet": lambda table, path: pq.write_table(table, path, row_group_size=2000),
    "one row group.parquet": lambda table, path: pq.write_table(table, path, row_group_size=len(table)),
    "quoted.csv": lambda table, path: pa.csv.write_csv(table, path),
    "lines.jsonl": lambda table, path: polars.DataFrame(table).write_ndjson(path),
    "file.arrow": lambda table, path: polars.DataFrame(table).write_ipc(path),
    "stripes.orc": lambda table, path: pa.orc.write_table(table, path),
}

SUMMARY = (
    "SELECT station, min(measure) AS low, max(measure) AS high, avg(measure) AS mean FROM t GROUP BY station"
)
TWENTY = ", ".join(
    f"{function}({column}) AS {function}_{column}"
    for column in ("quantity", "x", "y", "sparse_value")
    for function in ("sum", "avg", "min", "max", "count")
)


def orders(
    keys: str, aggregates: str = "count(*) AS n, sum(quantity) AS q", where: str = "", having: str = ""
) -> Workload:
    return Workload("orders", f"SELECT {keys}, {aggregates} FROM t {where} GROUP BY {keys} {having}")


WORKLOADS = {
    "412 stations": Workload("few_stations", SUMMARY),
    "5M stations": Workload("many_stations", SUMMARY),
    "visits by user": Workload("visits", "SELECT user_id, count(*) AS n FROM t GROUP BY user_id"),
    "spending by region and day": Workload(
        "visits", "SELECT region, day, sum(spent) AS s FROM t GROUP BY region, day"
    ),
    **{
        f"keys: {count:,} values": orders(f"k{count}")
        for count in (10, 1000, 30_000, 300_000, 3_000_000, 50_000_000)
    },
    **{f"keys: {key}": orders(key) for key in ("sorted", "clustered", "skewed", "changing", "uuid", "path")},
    "keys: mostly NULL": orders("sparse_key", "count(sparse_value) AS n, avg(sparse_value) AS mean"),
    "keys: five": orders("town, status, is_gift, k10, quantity", "sum(y) AS s"),
    "keys: computed": Workload(
        "orders", "SELECT upper(town) AS a, k300000 % 100 AS b, sum(y) AS s FROM t GROUP BY a, b"
    ),
    "keys: substring": Workload("orders", "SELECT substr(uuid, 3, 2) AS a, count(*) AS n FROM t GROUP BY a"),
    "query: no key": Workload("orders", "SELECT sum(x) AS s, min(k300000) AS k, max(price) AS p FROM t"),
    "query: most frequent": orders("skewed", having="ORDER BY n DESC, skewed LIMIT 10"),
    "query: LIKE": orders("status", where="WHERE path LIKE '%777%'"),
    "query: selective filter": orders("k30000", where="WHERE quantity = 7 AND x > 130"),
    "query: HAVING": orders("k3000000", having="HAVING count(*) > 15"),
    "query: ROLLUP": Workload("orders", "SELECT town, day, sum(y) AS s FROM t GROUP BY ROLLUP (town, day)"),
    "aggregates: twenty": orders("town", TWENTY),
    "aggregates: decimal arithmetic": orders(
        "status", "sum(price * (1 - discount)) AS net, sum(price * quantity) AS gross"
    ),
    "aggregates: CASE": orders("town", "sum(CASE WHEN quantity > 25 THEN x ELSE 0 END) AS s"),
    "aggregates: two DISTINCTs": orders(
        "status", "count(DISTINCT k300000) AS a, count(DISTINCT k3000000) AS b"
    ),
    "aggregates: moments": orders("k1000", "stddev_samp(x) AS s, var_pop(y) AS v, corr(x, y) AS c"),
    "aggregates: median": orders("k1000", "median(x) AS m"),
    "aggregates: text extremes": orders("k30000", "min(town) AS a, max(path) AS b"),
    "aggregates: arg_max": orders("k30000", "arg_max(town, x) AS a"),
    "aggregates: bits": orders("k1000", "bool_or(is_gift) AS a, bit_xor(quantity) AS b"),
    **{
        f"input: {copy}": Workload(
            "orders",
            "SELECT town, max(k300000) AS k, sum(quantity) AS q, avg(y) AS y FROM t GROUP BY town",
            copy,
        )
        for copy in COPIES
    },
    **{
        f"output: {output}": Workload(
            "orders", "SELECT k3000000, count(*) AS n, sum(y) AS s FROM t GROUP BY k3000000", output=output
        )
        for output in ("csv", "jsonl", "parquet")
    },
}
