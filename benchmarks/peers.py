"""Runs one query in one peer, and prints the seconds that it took after its imports."""

import os
import sys
import time
from collections.abc import Callable

Query = Callable[[], object]


def duckdb(sql: str, files: str, threads: int, limit: int | None) -> Query:
    import duckdb

    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    if limit:
        connection.execute(f"SET memory_limit = '{limit}B'; SET preserve_insertion_order = false")
    return lambda: sum(map(len, connection.sql(f"WITH t AS (FROM '{files}') {sql}").to_arrow_reader()))


def clickhouse(sql: str, files: str, threads: int, limit: int | None) -> Query:
    from chdb import session

    connection = session.Session()
    connection.query(f"SET max_threads = {threads}")
    if limit:
        # Its manual advises spilling at half the limit.
        connection.query(f"SET max_memory_usage = {limit}, max_bytes_before_external_group_by = {limit // 2}")
    # The Null format computes every row and writes none.
    return lambda: connection.query(f"WITH t AS (SELECT * FROM file('{files}', Parquet)) {sql}", "Null")


def polars(sql: str, files: str, threads: int, _limit: int | None) -> Query:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    return lambda: polars.SQLContext(t=polars.scan_parquet(files)).execute(sql).collect(engine="streaming")


PEERS = {peer.__name__: peer for peer in (clickhouse, duckdb, polars)}

if __name__ == "__main__":
    name, sql, files, threads, *limit = sys.argv[1:]
    query = PEERS[name](sql, files, int(threads), int(limit[0]) if limit else None)
    start = time.perf_counter()
    result = query()
    print(time.perf_counter() - start)
